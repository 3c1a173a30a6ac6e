// cuda_causes NAME: a failure that a CUDA rule explains, or one that only looks like it.
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

namespace {

int read_at(CUdeviceptr address) { return *reinterpret_cast<volatile int*>(address); }

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argv[argc - 1];
  use_device(0);
  CUdeviceptr weights = 0;
  check(cuMemAlloc(&weights, 4096));
  if (name == "device-pointer") return read_at(weights + 64);
  if (name.starts_with("child") && fork() != 0) return wait(nullptr) < 0 ? 1 : 0;
  if (name == "child-allocates" && cuMemAlloc(&weights, 4096) != CUDA_SUCCESS) abort();
  if (name == "pinned-then-null") {
    void* pinned = nullptr;
    check(cuMemHostAlloc(&pinned, 4096, 0));
    read_at(reinterpret_cast<CUdeviceptr>(pinned));
  }
  if (name.ends_with("stream")) {
    CUstream stream = new_stream();
    check(cuStreamDestroy(stream));
    if (name == "reused-stream") stream = new_stream();
    check(cuStreamSynchronize(stream));
  }
  if (name == "plain-error" && (cuCtxSetCurrent(nullptr) != CUDA_SUCCESS || cuMemAlloc(&weights, 1) == CUDA_SUCCESS))
    return 1;
  return read_at(0);
}
