// cuda_call_cost [empty-callback]: prints the nanoseconds that a launch and a synchronize take, each the best of 30
// rounds. With no GPU the real driver refuses both at once, which leaves only the cost of what watches them.
#include <cupti.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>

#include "job.h"

namespace {

template <class Call>
double best_time(Call call) {
  constexpr int calls = 5000;
  double best = 1e9;
  for (int round = 0; round < 30; round++) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; i++) call();
    best = std::min(best, std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best / calls;
}

void subscribe_to_nothing() {
  void* cupti = dlopen("libcupti.so.13", RTLD_NOW);
  CUpti_SubscriberHandle handle = nullptr;
  const CUpti_CallbackFunc nothing = [](auto...) {};
  reinterpret_cast<decltype(&cuptiSubscribe)>(dlsym(cupti, "cuptiSubscribe"))(&handle, nothing, nullptr);
  for (const auto id : {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize}) {
    reinterpret_cast<decltype(&cuptiEnableCallback)>(dlsym(cupti, "cuptiEnableCallback"))(
        1, handle, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

}  // namespace

int main(int argc, char** /*argv*/) {
  if (argc > 1) subscribe_to_nothing();
  CUfunction kernel = nullptr;
  CUstream stream = nullptr;
  if (cuInit(0) == CUDA_SUCCESS) {
    use_device(0);
    kernel = load_kernel("nothing");
    stream = new_stream();
  }
  const double launching = best_time([&] { launch(kernel, stream); });
  printf("%.1f %.1f\n", launching, best_time([&] { cuStreamSynchronize(stream); }));
}
