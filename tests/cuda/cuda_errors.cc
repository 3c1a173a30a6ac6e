// cuda_errors NAME [wait]: one way for a job on the doubles to meet a CUDA error, or to seem to. With `wait`, it waits
// for a key once it has loaded the driver.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <functional>
#include <map>
#include <thread>

#include "job.h"

namespace {

constexpr char fill_kernel[] =
    "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_";

void wait_for_key(const char* words) {
  puts(words);
  static_cast<void>(fflush(stdout));
  if (getchar() == EOF) exit(1);
}

void launch_many(CUfunction kernel, CUstream stream, int count) {
  for (int i = 0; i < count; i++) check(launch(kernel, stream));
}

CUresult copy_to_host(CUstream stream) {
  int value = 0;
  return cuMemcpyDtoHAsync(&value, 0x1000, sizeof(value), stream);
}

// What PyTorch does for .item(): it gives up at the copy's error, and never synchronizes.
void item(const char* kernel) {
  use_device(0);
  CUstream stream = new_stream();
  check(launch(load_kernel(kernel), stream));
  check(copy_to_host(stream));
}

void query() {
  use_device(0);
  CUstreamCaptureStatus status{};
  check(launch(load_kernel("bad_store"), nullptr));
  check(cuStreamIsCapturing(nullptr, &status));
}

// The failing kernel comes after `before` launches, and before `after` more.
void step(int before, int after) {
  use_device(0);
  CUfunction first = load_kernel("embed"), bad = load_kernel("bad_store"), last = load_kernel(fill_kernel);
  CUstream stream = new_stream();
  launch_many(first, stream, before);
  check(launch(bad, stream));
  launch_many(last, stream, after);
  check(cuStreamSynchronize(stream));
}

void steps_that_synchronize() {
  use_device(0);
  CUfunction good = load_kernel("embed");
  CUstream stream = new_stream();
  for (int i = 0; i < 10; i++) {
    launch_many(good, stream, 500);
    check(cuStreamSynchronize(stream));
  }
  check(launch(load_kernel("bad_store"), stream));
  check(cuStreamSynchronize(stream));
}

// Another thread waits for the event, as NCCL's watchdog does. Meanwhile this one polls an idle stream.
void event(CUresult (*wait)(CUevent)) {
  CUcontext context = use_device(0);
  CUstream stream = new_stream();
  CUevent done = nullptr;
  check(cuEventCreate(&done, 0));
  check(launch(load_kernel("finished"), stream));
  check(cuEventRecord(done, stream));
  check(launch(load_kernel("after_the_record"), stream));
  CUstream idle = new_stream();
  for (int i = 0; i < 5000; i++) check(cuStreamQuery(idle));
  std::atomic<bool> has_waited = false;
  std::thread([&] {
    check(cuCtxSetCurrent(context));
    check(wait(done));
    has_waited = true;
    for (;;) pause();
  }).detach();
  while (!has_waited) std::this_thread::yield();
  check(launch(load_kernel("bad_store"), stream));
  check(cuStreamSynchronize(stream));
  exit(0);
}

// A healthy job. Its handler is older than the driver's, and so runs after it, as the runtime's does.
void unload_at_exit() {
  const auto unload = [] {
    for (int i = 0; i < 300; i++) cuModuleUnload(reinterpret_cast<CUmodule>(0x1000));
  };
  if (atexit(unload) != 0) abort();
  use_device(0);
  check(launch(load_kernel("embed"), nullptr));
}

// A healthy job, which asks for the text of every error as a language binding may.
void table_of_errors() {
  use_device(0);
  const char* text = nullptr;
  for (int error = 0; error < 1000; error++) cuGetErrorString(static_cast<CUresult>(error), &text);
}

void reports_error_as_text() {
  use_device(0);
  CUstream stream = new_stream();
  check(launch(load_kernel("embed"), stream));
  CUresult result = launch(load_kernel("bad_store"), stream);
  if (result == CUDA_SUCCESS) result = copy_to_host(stream);
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  check(result);
}

void forked_worker() {
  use_device(0);
  CUdevice device = 0;
  if (fork() == 0 && cuCtxGetDevice(&device) != CUDA_SUCCESS) abort();
  wait(nullptr);
}

void cupti_fails() {
  use_device(0);
  check(launch(load_kernel("embed"), nullptr));
  reinterpret_cast<void (*)()>(dlsym(dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD), "double_fail_cupti"))();
  item("bad_store");
}

// Refuses MADV_WIPEONFORK, as gVisor may.
void sandboxed_worker() {
  sock_filter refuse[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
                          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MADV_WIPEONFORK, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(refuse), refuse};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) exit(2);
  forked_worker();
}

// A program that is not Python, and starts a profiler after cuInit.
void own_profiler(bool loads_it_late) {
  if (loads_it_late) use_device(0);
  void* profiler = dlopen("libprofiler_double.so", RTLD_NOW);
  use_device(0);
  reinterpret_cast<void (*)(int)>(dlsym(profiler, "start_profile"))(0);
  launch_many(load_kernel("embed"), nullptr, 3);
  printf("%d GPU events\n", reinterpret_cast<int (*)()>(dlsym(profiler, "profiled_gpu_events"))());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::function<void()>> jobs{{"item", [] { item("bad_store"); }},
                                                          {"slow_item", [] { item("slow_bad_store"); }},
                                                          {"ecc", [] { item("bad_memory"); }},
                                                          {"nvlink", [] { item("bad_link"); }},
                                                          {"query", query},
                                                          {"step", [] { step(300, 600); }},
                                                          {"long_step", [] { step(3000, 600); }},
                                                          {"full_queue", [] { step(0, 2000); }},
                                                          {"steps_that_synchronize", steps_that_synchronize},
                                                          {"event_query", [] { event(cuEventQuery); }},
                                                          {"event_synchronize", [] { event(cuEventSynchronize); }},
                                                          {"unload_at_exit", unload_at_exit},
                                                          {"table_of_errors", table_of_errors},
                                                          {"reports_error_as_text", reports_error_as_text},
                                                          {"forked_worker", forked_worker},
                                                          {"cupti_fails", cupti_fails},
                                                          {"sandboxed_worker", sandboxed_worker},
                                                          {"own_profiler", [] { own_profiler(false); }},
                                                          {"late_profiler", [] { own_profiler(true); }}};
  if (argc < 2 || !jobs.contains(argv[1])) return 2;
  if (argc > 2) wait_for_key("ready");
  jobs.at(argv[1])();
}
