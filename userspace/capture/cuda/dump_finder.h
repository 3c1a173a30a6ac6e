// Finds the core dump that the driver has written for a process.
#pragma once

#include <deque>

#include "capture/code/code_tracker.h"

namespace tracegpu {

// Part of the collector. A dump is known by its content, among the last files that a failing process opened for
// writing. So it does not matter who turned dumps on, or how the file was named.
class GpuDumpFinder {
 public:
  GpuDumpFinder(CodeTracker& code, FileInspector& inspector) : code_(code), inspector_(inspector) {}

  // Takes events in time order.
  std::optional<Event> observe(const Event& event);

 private:
  struct Written {
    Time time;
    std::string path;
  };

  std::shared_ptr<CodeFile> as_dump(Pid pid, const std::string& path);

  CodeTracker& code_;
  FileInspector& inspector_;
  std::unordered_map<Pid, std::deque<Written>> written_;  // by each process that has loaded the driver, newest first
};

}  // namespace tracegpu
