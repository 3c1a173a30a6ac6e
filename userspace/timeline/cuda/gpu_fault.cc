#include "timeline/cuda/gpu_fault.h"

#include <fmt/format.h>

#include <map>

namespace tracegpu {

// The numbers are those of cudadebugger.h.
GpuException meaning_of_gpu_exception(std::uint32_t exception) {
  static const std::map<std::uint32_t, GpuException> known{
      {4, {"Warp Illegal Instruction", "ran an illegal instruction"}},
      {5, {"Warp Out of range Address", "went past the end of its shared or local memory", true}},
      {6, {"Warp Misaligned Address", "used a misaligned address", true}},
      {7, {"Warp Invalid Address Space", "used an address of the wrong memory space", true}},
      {8, {"Warp Invalid PC", "jumped to an invalid address"}},
      {9, {"Warp Hardware Stack Overflow", "overflowed its stack", true}},
      {10, {"Device Illegal Address", "used an illegal address", true}},
      {12, {"Warp Assert", "failed an assertion", true}},
      {14, {"Warp Illegal Address", "used an illegal address", true}},
      {17, {"Cluster Out-of-range Address", "went past the end of another block's shared memory", true}},
      {18, {"Cluster Target Block Not Present", "used the shared memory of a block that was not running", true}},
      {19, {"Warp Stack Canary", "overwrote its stack", true}},
      {20, {"Warp Tensor Memory Access Check", "used tensor memory that it had not allocated", true}},
      {21, {"Warp Tensor Memory Leak", "ended without freeing its tensor memory", true}},
      {22, {"Warp Call Requires Newer Driver", "made a call that needs a newer driver"}},
      {23, {"Warp Misaligned PC", "jumped to a misaligned address"}},
      {24, {"Warp PC Overflow", "ran past the end of its code"}},
      {25, {"Warp Misaligned Register", "ran an instruction with a misaligned register"}},
      {26, {"Warp Illegal Instruction Encoding", "ran an illegal instruction"}},
      {27, {"Warp Illegal Instruction Parameter", "ran an instruction with an illegal operand"}},
      {28, {"Warp Out of Range Register", "used a register that it does not have"}},
      {29, {"Warp Illegal Constant Address Access", "read past the end of its constant memory", true}},
      {30, {"Warp MMU Fault", "used an illegal address", true}},
      {31, {"Warp Barrier Arrival Mismatch", "misused a barrier"}},
      {32, {"Warp Shared Memory Issue", "read data that the GPU had marked as corrupt"}},
      {33, {"Warp API Stack Error", "overflowed its stack", true}},
      {34, {"Warp Block Not Present", "used the shared memory of a block that was not running", true}},
      {35, {"Warp User Stack Overflow", "overflowed its stack", true}},
  };
  const auto found = known.find(exception);
  return found != known.end() ? found->second : GpuException{"Device Unknown Exception", "faulted"};
}

std::string describe(const GpuCoordinates& coordinates) { return fmt::format("({})", fmt::join(coordinates, ",")); }

}  // namespace tracegpu
