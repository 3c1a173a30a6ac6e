// Reads a GPU core dump, whose layout NVIDIA publishes in cudacoredump.h. The job chose its bytes, so this runs only
// in the sandbox.
#pragma once

#include "timeline/stack.h"

namespace tracegpu {

inline constexpr std::uint64_t largest_gpu_dump = std::uint64_t{16} << 30;

// The stack of the first warp that faulted. Its `cut` says what was wrong with the file, and its `gpu` is null if no
// fault could be found.
Stack read_gpu_dump(int fd);

}  // namespace tracegpu
