// A context that owns a pool of threads, as a compiler's does, and joins them as it is destroyed.
#include <unistd.h>

#include <thread>
#include <vector>

struct Context {
  std::vector<std::thread> threads;
};

extern "C" Context* context_create(int threads) {
  auto* context = new Context;
  for (int i = 0; i < threads; i++) {
    context->threads.emplace_back(pause);
  }
  return context;
}

extern "C" void context_destroy(Context* context) {
  for (std::thread& thread : context->threads) thread.join();
}
