// Who holds the GPUs' memory when a process runs out of it.
#pragma once

#include "capture/code/code_tracker.h"

namespace tracegpu {

// Part of the collector. PyTorch's allocator meets a full GPU again and again and recovers, so NVML is asked on a
// budget.
class GpuMemoryWatch {
 public:
  GpuMemoryWatch(const CodeTracker& code, bool names_other_users)
      : code_(code), names_other_users_(names_other_users) {}

  // Takes events in time order.
  std::optional<Event> observe(const Event& event);

 private:
  const CodeTracker& code_;
  const bool names_other_users_;
  std::vector<GpuMemory> latest_;
  std::map<Pid, std::uint32_t> owners_;  // of the users in it
  Time read_at_;
  Duration took_{};
};

}  // namespace tracegpu
