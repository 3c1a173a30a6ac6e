// The files of failed processes, kept open until a report has used them.
#pragma once

#include <algorithm>
#include <map>

#include "capture/code/code_tracker.h"

namespace tracegpu {

// A hold is let go at its process's exit, or after a few seconds, unless a report is due by then. The files can usually
// still be found by name.
class HeldFiles {
 public:
  void add(FileHold hold) { held_.emplace(hold.pid, std::move(hold)); }
  void let_go_of_old(Time now) {
    std::erase_if(held_, [&](const auto& each) { return now - each.second.taken > std::chrono::seconds(5); });
  }
  bool is_in_image(Pid pid) const {
    const auto [first, end] = held_.equal_range(pid);
    return std::any_of(first, end, [](const auto& each) { return each.second.is_in_image; });
  }
  void let_go(Pid pid) { held_.erase(pid); }
  FileHolds take() {
    FileHolds all;
    for (auto& [pid, hold] : std::exchange(held_, {})) all.push_back(std::move(hold));
    return all;
  }

 private:
  std::multimap<Pid, FileHold> held_;
};

}  // namespace tracegpu
