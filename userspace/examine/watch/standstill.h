// Follows one job from look to look: how long it has stood still, when to look again, and when to say so.
#pragma once

#include "examine/watch/look_series.h"

namespace tracegpu {

// It only compares counters and hashes. Whether a standstill is a hang is for the graph of waits to say, from the
// events that this hands in. It reads no clock and no file.
class Standstill {
 public:
  // With no `hang_after`, a standstill is told of only if the job then fails.
  Standstill(std::optional<Duration> hang_after, Time now) : hang_after_(hang_after), began_(now), last_look_(now) {}

  // Takes the scheduler's counts for the main thread of each main process. `thrifty` says that looks have cost enough.
  bool wants_look(const std::map<Pid, Reading>& counters, Time now, bool thrifty);
  // Whether the next look may be handed in, and so should be thorough.
  bool is_due(Time now) const;
  void take(std::shared_ptr<const JobSample> sample, bool has_ranks, std::vector<Event>& events);
  // The job has begun to fail. Hands in the last look at which it was standing, once.
  void on_failure(Time now, std::vector<Event>& events);

  const std::shared_ptr<const JobSample>& latest() const { return latest_; }
  bool is_main_process(Pid pid) const { return counters_.contains(pid); }

 private:
  struct Standing {
    std::shared_ptr<const JobSample> sample;
    std::vector<Pid> processes;  // those that stood still
    Time since;
    std::optional<Time> moved;
  };

  Duration longest_gap() const;
  void remember(std::vector<Pid> standing);

  const std::optional<Duration> hang_after_;
  const Time began_;
  std::map<Pid, Reading> counters_;
  std::map<Pid, Time> moved_;  // when each main process last did
  std::shared_ptr<const JobSample> latest_;
  std::optional<Standing> standing_;
  Time last_look_;
  Time called_;               // when a rank last made a call of NCCL
  Time since_;                // when the job as a whole last moved
  int looks_since_ = 0;       // and how many looks have found it as it was
  int standing_looks_ = 0;    // how many in a row have found any main process as it was
  std::optional<Time> told_;  // when this standstill was last handed in
  Duration retell_after_{};
  bool stirred_ = false;  // some other thread has moved lately, so what was handed in may no longer hold
};

}  // namespace tracegpu
