// cuda_scenarios NAME [wait]: one way to use CUDA, or to misuse it. With `wait`, it first waits for a key.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <latch>
#include <map>
#include <random>
#include <thread>
#include <vector>

#include "job.h"

namespace {

constexpr char scale[] = "_ZN4demo5scaleEv";
constexpr std::size_t granule = 2 << 20;

void wait_for_key(const char* words = "ready") {
  puts(words);
  static_cast<void>(fflush(stdout));
  if (getchar() == EOF) exit(1);
}

int reap() {
  int status = 0;
  wait(&status);
  return status == 0 ? 0 : 1;
}

// The next three need no GPU. On the real driver with none, the first two crash inside it.
int bad_stream() {
  cuInit(0);
  return launch(nullptr, reinterpret_cast<CUstream>(0xabcd));
}

int init_after_fork() {
  cuInit(0);
  if (fork() == 0) _exit(cuInit(0));
  return reap();
}

int only_init() {
  printf("cuInit returned %d\n", cuInit(0));
  return 7;
}

template <bool Pauses>
int stale_stream() {
  use_device(0);
  CUfunction kernel = load_kernel(scale);
  if (Pauses) wait_for_key("set up");
  check(cuStreamDestroy(new_stream()));
  CUstream stream = new_stream();
  check(launch(kernel, stream));
  CUcontext context = use_device(0);
  std::thread([&] {
    check(cuCtxSetCurrent(context));
    check(cuStreamDestroy(stream));
  }).join();
  return launch(kernel, stream);
}

int stale_synchronize() {
  use_device(0);
  CUstream stream = new_stream();
  check(cuStreamDestroy(stream));
  return cuStreamSynchronize(stream);
}

// Each thread's use of the shared stream has long left its last calls by the end.
int shared_stream() {
  CUcontext context = use_device(0);
  CUfunction kernel = load_kernel(scale);
  CUstream shared = new_stream();
  std::vector<std::thread> threads;
  for (CUstream own : {new_stream(), new_stream(), new_stream(), new_stream()}) {
    threads.emplace_back([=] {
      check(cuCtxSetCurrent(context));
      for (int i = 0; i < 200; i++) check(launch(kernel, i < 20 ? shared : own));
      check(cuStreamSynchronize(own));
    });
  }
  for (std::thread& thread : threads) thread.join();
  return 0;
}

int end_together() {
  constexpr int count = 32;
  CUcontext context = use_device(0);
  CUfunction kernel = load_kernel(scale);
  std::latch launched(count + 1);
  for (int i = 0; i < count; i++) {
    std::thread([&] {
      check(cuCtxSetCurrent(context));
      check(launch(kernel, nullptr));
      launched.count_down();
      pause();
    }).detach();
  }
  launched.arrive_and_wait();
  abort();
}

template <bool Pauses>
int sticky_error() {
  use_device(0);
  if (Pauses) wait_for_key("set up");
  CUfunction good = load_kernel(scale);
  CUfunction bad = load_kernel("bad_store", ".reg .b64 %a;\nmov.u64 %a, 16;\nst.global.u64 [%a], %a;");
  CUstream stream = new_stream();
  check(launch(good, stream));
  check(cuStreamSynchronize(stream));
  check(launch(good, stream));
  check(launch(bad, stream));
  const CUresult result = cuStreamSynchronize(stream);
  for (int i = 0; i < 100; i++) cuStreamSynchronize(stream);
  check(result);
  return 0;
}

int pass(int socket, int fd, CUipcMemHandle& handle) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  iovec data{&handle, sizeof(handle)};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof(control)};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
  if ((fd >= 0 ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0)) <= 0) exit(1);
  memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
  return fd;
}

int exported_handle() {
  constexpr auto type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  int sockets[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
  CUmemGenericAllocationHandle memory = 0;
  CUipcMemHandle legacy{};
  CUdeviceptr address = 0;
  const bool is_child = fork() == 0;
  close(sockets[is_child ? 0 : 1]);
  use_device(0);
  if (is_child) {
    const std::intptr_t fd = pass(sockets[1], -1, legacy);
    check(cuMemImportFromShareableHandle(&memory, reinterpret_cast<void*>(fd), type));
    check(cuMemAddressReserve(&address, 2 * granule, 0, 0, 0));
    check(cuMemMap(address, 2 * granule, 0, memory, 0));
    check(cuIpcOpenMemHandle(&address, legacy, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    return 0;
  }
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, type, {CU_MEM_LOCATION_TYPE_DEVICE, {0}}};
  int fd = -1;
  // The first is exported and never sent, and the second takes over its number.
  for (const std::size_t size : {granule, 2 * granule}) {
    if (fd >= 0) close(fd);
    check(cuMemCreate(&memory, size, &properties, 0));
    check(cuMemExportToShareableHandle(&fd, memory, type, 0));
  }
  check(cuMemAlloc(&address, 3 * granule));
  check(cuIpcGetMemHandle(&legacy, address));
  pass(sockets[0], fd, legacy);
  return reap();
}

int after_fork() {
  use_device(0);
  CUfunction kernel = load_kernel(scale);
  CUstream stream = new_stream();
  if (fork() != 0) return reap();
  launch(kernel, stream);
  cuInit(0);
  cuStreamSynchronize(stream);
  abort();
}

int paused_child() {
  use_device(0);
  if (fork() != 0) return reap();
  cuInit(0);
  wait_for_key("forked");
  launch(nullptr, nullptr);
  abort();
}

int many_objects() {
  CUcontext primary = use_device(0), own = nullptr, popped = nullptr;
  CUfunction kernel = load_kernel(scale);
  CUstream stream = new_stream();
  CUdeviceptr kept = 0, freed = 0;
  void* pinned = nullptr;
  check(cuMemAlloc(&kept, granule));
  check(cuMemAlloc(&freed, 100));
  check(cuMemFree(freed));
  check(cuMemHostAlloc(&pinned, 4096, 0));
  check(cuMemcpyHtoDAsync(kept, pinned, 4096, stream));
  CUevent event = nullptr;
  check(cuEventCreate(&event, 0));
  check(cuEventRecord(event, stream));
  check(cuEventDestroy(event));
  for (int i = 0; i < 100; i++) cuStreamQuery(stream);

  CUgraph graph = nullptr;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream};
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  check(cuLaunchKernelEx(&config, kernel, nullptr, nullptr));
  check(cuStreamEndCapture(stream, &graph));

  check(cuCtxCreate(&own, nullptr, 0, 0));
  new_stream();
  check(cuCtxPopCurrent(&popped));
  check(cuCtxDestroy(own));
  check(cuCtxPushCurrent(primary));
  return launch(kernel, nullptr);
}

int hang() {
  use_device(0);
  CUstream stream = new_stream();
  CUfunction kernel = load_kernel("spin", "again:\nbra again;");
  wait_for_key("set up");
  check(launch(kernel, stream));
  return cuStreamSynchronize(stream);
}

// More threads than the recorders have room for at once, and more launches than any ring holds.
int churn() {
  CUcontext context = use_device(0);
  CUfunction kernel = load_kernel(scale);
  CUstream stream = new_stream();
  for (int i = 0; i < 2500; i++) std::thread([=] { check(cuCtxSetCurrent(context)); }).join();
  for (int i = 0; i < 50000; i++) check(launch(kernel, stream));
  return raise(SIGKILL);
}

int own_profiler() {
  void* handle = nullptr;
  void* subscribe = dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiSubscribe");
  if (reinterpret_cast<int (*)(void**, void (*)(), void*)>(subscribe)(
          &handle, [] {}, nullptr) != 0)
    return 1;
  return stale_stream<false>();
}

// Fills all but the head of the injected library's shared memory with garbage, and tries to truncate it.
int scribble() {
  use_device(0);
  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (std::getline(maps, line) && line.find("trace-gpu-cuda") == std::string::npos) continue;
  const std::string range = line.substr(0, line.find(' '));
  auto* start = reinterpret_cast<std::uint32_t*>(std::stoull(range, nullptr, 16));
  auto* end = reinterpret_cast<std::uint32_t*>(std::stoull(range.substr(range.find('-') + 1), nullptr, 16));
  dprintf(STDOUT_FILENO, "truncate returned %d\n", truncate(("/proc/self/map_files/" + range).c_str(), 0));
  std::minstd_rand random(1);  // NOLINT(cert-msc51-cpp)
  for (const std::uint32_t mask : {~0U, 0xffU, 3U, 1U}) {
    for (std::uint32_t* word = start + 6; word < end; word++) *word = random() & mask;
  }
  abort();
}

}  // namespace

int main(int argc, char** argv) {
#define SCENARIO(name) \
  { #name, name }
  const std::map<std::string, int (*)()> scenarios{SCENARIO(bad_stream),
                                                   SCENARIO(init_after_fork),
                                                   SCENARIO(only_init),
                                                   {"stale_stream", stale_stream<false>},
                                                   {"paused_stale_stream", stale_stream<true>},
                                                   SCENARIO(stale_synchronize),
                                                   SCENARIO(shared_stream),
                                                   SCENARIO(end_together),
                                                   {"sticky_error", sticky_error<false>},
                                                   {"paused_sticky_error", sticky_error<true>},
                                                   SCENARIO(exported_handle),
                                                   SCENARIO(after_fork),
                                                   SCENARIO(paused_child),
                                                   SCENARIO(many_objects),
                                                   SCENARIO(hang),
                                                   SCENARIO(churn),
                                                   SCENARIO(own_profiler),
                                                   SCENARIO(scribble)};
  if (argc < 2 || !scenarios.contains(argv[1])) return 2;
  if (argc > 2) wait_for_key();
  return scenarios.at(argv[1])();
}
