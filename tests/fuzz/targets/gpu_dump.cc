// A GPU core dump, with the cubins in it.
// Needs: stacks/gpu/ stacks/symbols/demangle.cc
#include "fuzz.h"
#include "stacks/gpu/dump.h"

using namespace tracegpu;

FUZZ_TARGET(bytes) {
  const Stack stack = read_gpu_dump(fuzz::file_holding(bytes).get());
  fuzz::require(stack.gpu || !stack.cut.empty(), "a dump gives a fault or a reason");
  if (stack.gpu)
    fuzz::require(fuzz::is_utf8(stack.gpu->kernel + stack.gpu->symbol + stack.gpu->device_name), "its names are text");
  for (const Frame& frame : stack.frames)
    fuzz::require(fuzz::is_utf8(frame.function + frame.file), "its frames are text");
}
