// Notices from the scheduler's counts that one rank has long been unlike the others.
#pragma once

#include <map>
#include <optional>

#include "timeline/look.h"

namespace tracegpu {

// A rank that holds up the others is ready to run for more of the time than they are, or, where they spin, for less.
// That is only a reason to sample the job. It reads no clock and no file.
class UnevenRanks {
 public:
  // Takes the counts of each rank's main thread. True once, when one rank has stood out in every fifth of `lasting`.
  bool calls_for_samples(const std::map<Pid, Reading>& counters, Time now, Duration lasting);

 private:
  std::optional<Pid> odd_one(const std::map<Pid, Reading>& counters) const;

  std::map<Pid, Reading> earlier_;
  Time since_;
  std::optional<Pid> odd_;
  int times_ = 0;
  bool has_called_ = false;
};

}  // namespace tracegpu
