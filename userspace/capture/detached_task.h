// Work that the kernel may hold up for ever.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "base/ids.h"

namespace tracegpu {

// Work on a thread that may never come back. That thread shares this, and owns all else that it uses.
template <class Result>
class DetachedTask {
 public:
  explicit DetachedTask(Result first) : result_(std::move(first)) {}

  std::atomic<std::uint64_t> reads = 0;

  void hand_in(Result result) {
    const std::scoped_lock lock(mutex_);
    result_ = std::move(result);
  }
  Result result() {
    const std::scoped_lock lock(mutex_);
    return result_;
  }

  void start(std::function<void()> work) {
    std::packaged_task<void()> task(std::move(work));
    done_ = task.get_future();
    try {
      std::thread(std::move(task)).detach();
    } catch (const std::system_error&) {
      // With no thread to be had, the first result stands.
    }
  }

  // False if it has not ended, and has read nothing for a while or is still at it at the `deadline`.
  bool wait(const std::atomic<Time>& deadline) {
    constexpr Duration patience = std::chrono::seconds(3);
    std::uint64_t seen = reads;
    for (Time moved = Clock::now(); Clock::now() < std::min(moved + patience, deadline.load());) {
      if (done_.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready) return true;
      if (std::exchange(seen, reads) != reads) moved = Clock::now();
    }
    return done_.valid() && done_.wait_for(Duration{}) == std::future_status::ready;
  }

  // The task holds a reference to this object, and the future holds the task.
  std::shared_future<void> take_future() { return std::move(done_); }

 private:
  std::mutex mutex_;
  Result result_;
  std::future<void> done_;
};

// Its result, or none if it takes longer than `limit`.
template <class Work, class Result = std::invoke_result_t<Work>>
std::optional<Result> result_within(Duration limit, Work work) {
  const auto task = std::make_shared<DetachedTask<Result>>(Result());
  task->start([task, work = std::move(work)] { task->hand_in(work()); });
  const bool is_done = task->wait(std::atomic(Clock::now() + limit));
  task->take_future();
  return is_done ? std::optional(task->result()) : std::nullopt;
}

}  // namespace tracegpu
