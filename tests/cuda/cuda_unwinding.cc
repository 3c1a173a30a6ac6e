// Leaves a driver call in every way that needs its return address to be the true one, and says how each went. The
// double's hook stands for a callback, a signal handler or an allocator that the real driver calls.
#include <dlfcn.h>
#include <execinfo.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>

#include "double.h"
#include "job.h"

namespace {

std::mutex lock;
CUcontext context;
std::function<void()> inside_call;
ucontext_t fiber, scheduler;

}  // namespace

extern "C" __attribute__((noinline)) void train_step() {
  const std::lock_guard hold(lock);
  CUdeviceptr address = 0;
  cuMemAlloc(&address, 4096);
}

namespace {

// The double takes no further call from a thread that has left a hook by force, so each case has its own.
void on_new_thread(const std::function<void()>& work, std::function<void()> inside) {
  std::thread([&] {
    check(cuCtxSetCurrent(context));
    inside_call = std::move(inside);
    work();
  }).join();
}

void show_backtrace() {
  std::array<void*, 32> frames{};
  const int count = backtrace(frames.data(), frames.size());
  const bool is_whole = std::any_of(frames.begin(), frames.begin() + count, [](void* address) {
    Dl_info symbol{};
    return dladdr(address, &symbol) != 0 && symbol.dli_saddr == reinterpret_cast<void*>(train_step);
  });
  puts(is_whole ? "backtrace whole" : "backtrace cut");
}

void catch_exception() {
  try {
    train_step();
  } catch (const std::bad_alloc&) {
    puts("caught");
  }
}

void cancel_self() {
  pthread_cancel(pthread_self());
  pthread_testcancel();
}

void run_fiber() {
  static std::array<char, 1 << 18> stack;
  getcontext(&fiber);
  fiber.uc_stack = {stack.data(), 0, stack.size()};
  fiber.uc_link = &scheduler;
  makecontext(
      &fiber,
      [] {
        CUdeviceptr address = 0;
        cuMemAlloc(&address, 4096);
        puts("fiber finished");
      },
      0);
  swapcontext(&scheduler, &fiber);
  std::thread([] { swapcontext(&scheduler, &fiber); }).join();
}

}  // namespace

int main() {
  context = use_device(0);
  double_set_hook([](CUpti_CallbackId, const CUpti_CallbackData&, bool) {
    if (inside_call) std::exchange(inside_call, nullptr)();
    return false;
  });
  on_new_thread(train_step, show_backtrace);
  on_new_thread(catch_exception, [] { throw std::bad_alloc(); });
  on_new_thread(train_step, cancel_self);
  puts(lock.try_lock() ? "lock free" : "lock held");
  on_new_thread(run_fiber, [] { swapcontext(&fiber, &scheduler); });
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  puts(maps.str().find("[uprobes") == std::string::npos ? "no new mapping" : "a mapping for probes");
}
