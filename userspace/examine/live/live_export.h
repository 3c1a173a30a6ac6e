// The Perfetto export of a trace that is running, for -o NAME.pftrace.
#pragma once

#include "examine/files/output_file.h"
#include "examine/files/perfetto_export.h"
#include "timeline/retention/history.h"

namespace tracegpu {

// A failure to write is said once, not thrown: the trace and its reports go on. The reporter's thread owns it.
class LiveExport {
 public:
  // Throws if the file cannot be made.
  LiveExport(const std::string& path, const User& user, const Header& header);

  // Takes the stacks, and the events that are new since the last call.
  void add(const Excerpt& excerpt, const std::vector<Event>& stacks);
  void finish();

  std::uint64_t size() const { return file_ ? file_->size() : 0; }
  bool saved() const { return saved_; }

 private:
  void attempt(const std::function<void()>& step);

  std::optional<OutputFile> file_;
  std::optional<PerfettoExport> export_;  // both are none after a failure
  std::uint64_t position_ = 0;
  bool saved_ = false;
};

}  // namespace tracegpu
