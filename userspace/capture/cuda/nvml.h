// What NVML says of the host's GPUs. It is loaded only when it is asked, and lets go of the GPUs afterwards.
#pragma once

#include <map>

#include "timeline/cuda/state.h"
#include "timeline/profile.h"

namespace tracegpu {

// Both are empty if there is no NVML, or if it does not answer soon.

// For each process, the GPU on which it has the most memory.
std::map<Pid, GpuClocks> read_gpu_clocks();
// Of each user, only the pid and the memory are filled in.
std::vector<GpuMemory> read_gpu_memory();

}  // namespace tracegpu
