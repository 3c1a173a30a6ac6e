// Prints and saves what a live trace finds.
#pragma once

#include <functional>

#include "base/work_queue.h"
#include "examine/commands.h"
#include "examine/examination.h"
#include "examine/files/output_file.h"
#include "examine/live/live_export.h"
#include "examine/live/live_recording.h"
#include "render/text/repeats.h"

namespace tracegpu {

// The collector's thread calls it. All that can be slow or can block, from unwinding to a paused terminal, runs on a
// thread of its own, so the rings are drained meanwhile.
class Reporter {
 public:
  // With -o, throws if the file cannot be written.
  Reporter(const TraceOptions& options, User user, Header header, Unwind unwind,
           std::vector<std::string> environment = {});
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  // The trace has started: the file of -o may take its name.
  void begin();
  // Only after `finish`.
  bool found_any() const { return any_incident_; }
  bool idle() const { return work_.idle(); }

  // For -v.
  void show(const std::vector<Event>& events);
  // With -o, appends the new events to the file, until that has grown large.
  void stream(const History& history);
  // Prints and saves the incidents that have not been yet.
  void report(const History& history, FileHolds holds);
  // Reports for the last time, and waits. False if a recording or a report could not be written.
  bool finish(const History& history, FileHolds holds);

 private:
  void post(std::function<void()> task);
  void post_report(const History& history, FileHolds holds, bool last);

  // The rest run on the reporter's thread.
  void report_on(const Excerpt& window, FileHolds holds, bool last);
  bool is_brief(const Incident& incident) const;
  void print_text(const Timeline& timeline, const std::vector<Incident>& incidents, bool last);
  void write_json(const Timeline& timeline, const std::vector<Incident>& incidents,
                  const std::function<void(std::string_view)>& write) const;
  void run_command(const Timeline& timeline, const std::vector<Incident>& incidents, bool last);
  void print(std::string_view text);

  const TraceOptions& options_;
  const User user_;
  const Header header_;
  const int out_;

  std::optional<LiveExport> export_;  // with -o NAME.pftrace; the recording is then kept as with no -o
  std::unique_ptr<LiveRecording> recording_;
  std::optional<OutputFile> json_output_;
  std::optional<IncidentCommand> command_;
  std::set<IncidentId> commanded_;
  const Unwind unwind_;
  std::map<IncidentId, std::size_t> reported_;  // with how many consequences each had
  std::set<IncidentId> moved_again_;            // the hangs that are known to be over
  IncidentWriter writer_;
  bool any_incident_ = false;
  bool print_failed_ = false;

  std::uint64_t events_not_shown_ = 0;  // the collector's thread owns this
  WorkQueue work_;                      // last, so that its tasks end before what they use
};

}  // namespace tracegpu
