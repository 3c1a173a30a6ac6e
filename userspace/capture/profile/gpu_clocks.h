// The clocks of the GPUs that processes use, from NVML.
#pragma once

#include <map>

#include "timeline/profile.h"

namespace tracegpu {

// For each process, the GPU on which it has the most memory. Empty if there is no NVML, or if it does not answer soon.
std::map<Pid, GpuClocks> read_gpu_clocks();

}  // namespace tracegpu
