// cuda_waits endless|busy|faulting: waits for a kernel that never ends, for one long kernel after another, or for a
// long one and then one that faults. It ends by itself.
#include <unistd.h>

#include <chrono>

#include "job.h"

namespace {

constexpr unsigned seconds_to_live = 9;

__attribute__((noinline)) void wait_for_kernel(CUfunction kernel, CUstream stream) {
  check(launch(kernel, stream));
  check(cuStreamSynchronize(stream));
}

// The body of a kernel that reads the clock until so many cycles have passed.
std::string running_for(const std::string& cycles) {
  return ".reg .u64 %start, %now;\n.reg .pred %more;\nmov.u64 %start, %clock64;\nagain:\nmov.u64 %now, %clock64;\n"
         "sub.u64 %now, %now, %start;\nsetp.lt.u64 %more, %now, " +
         cycles + ";\n@%more bra again;";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  use_device(0);
  CUstream stream = new_stream();
  if (argv[1] == std::string("endless")) {
    CUfunction kernel = load_kernel("attention_spin", running_for("100000000000"));
    alarm(seconds_to_live);
    dprintf(STDOUT_FILENO, "waiting\n");
    wait_for_kernel(kernel, stream);
    return 1;
  }
  CUfunction kernel = load_kernel("slow_matmul", running_for("1000000000"));
  if (argv[1] == std::string("faulting")) {
    wait_for_kernel(kernel, stream);
    wait_for_kernel(load_kernel("bad_store", ".reg .b64 %a;\nmov.u64 %a, 16;\nst.global.u64 [%a], %a;"), stream);
    return 2;
  }
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds_to_live);
  // The default agent counts no launches, so it is a loop's own variables that show it moving.
  volatile long step = 0;
  while (std::chrono::steady_clock::now() < end) {
    wait_for_kernel(kernel, stream);
    step = step + 1;
  }
}
