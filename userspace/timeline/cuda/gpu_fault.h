// What a GPU core dump says of the warp that faulted. The dump itself is the job's data, and is never saved.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/ids.h"

namespace tracegpu {

using GpuCoordinates = std::array<std::uint32_t, 3>;

// It comes with a stack, whose frames are those of that warp.
struct GpuFault {
  std::uint32_t exception = 0;  // a CUDBGException_t
  bool has_exact_pc = false;    // otherwise the warp may have run on past the instruction that faulted
  std::string kernel;           // with its scopes and template arguments
  std::string symbol;           // the same, mangled
  std::string device_name;
  std::uint32_t device = 0;
  std::uint32_t warps = 0;  // how many had faulted
  // These are missing if the warp had exited by the time of the dump.
  std::optional<GpuCoordinates> block;
  std::optional<GpuCoordinates> thread;  // the first of that warp to have the exception
  std::optional<GpuCoordinates> grid_size;
  std::optional<GpuCoordinates> block_size;
  Tid host_thread{};         // that launched it, in the job's own pid namespace
  std::int64_t written = 0;  // in seconds since 1970; drivers before 565 do not say
};

struct GpuException {
  std::string_view name;   // as cuda-gdb has it
  std::string_view words;  // what the kernel did
  bool is_bug = false;     // a faulty GPU is an unlikely cause of it
};

GpuException meaning_of_gpu_exception(std::uint32_t exception);
// "(17,0,0)".
std::string describe(const GpuCoordinates& coordinates);

}  // namespace tracegpu
