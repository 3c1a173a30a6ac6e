// A job with a bug of the usual kind: one thread frees a batch that another has yet to read. The thread that crashes
// did nothing wrong, and by then the one that did has gone back to sleep.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

namespace {

struct Batch {
  const float* data;
  std::size_t size;
};

__attribute__((noinline)) void evict(std::vector<float>& cache) { std::vector<float>().swap(cache); }

__attribute__((noinline)) float train_step(Batch batch) {
  return std::accumulate(batch.data, batch.data + batch.size, 0.0F);
}

}  // namespace

int main() {
  std::vector<float> cache(16 << 20, 1);
  const Batch batch{cache.data(), cache.size()};
  std::printf("step 1: loss %.0f\n", train_step(batch));
  std::fflush(stdout);

  std::promise<void> evicted;
  std::thread prefetcher([&] {
    pthread_setname_np(pthread_self(), "prefetcher");
    evict(cache);
    evicted.set_value();
    pause();
  });
  evicted.get_future().wait();
  usleep(20000);
  std::printf("step 2: loss %.0f\n", train_step(batch));
  prefetcher.join();
}
