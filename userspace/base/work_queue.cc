#include "base/work_queue.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

namespace tracegpu {

struct WorkQueue::State {
  struct Entry {
    Task task;
    std::size_t cost = 0;
  };

  bool is_idle() const { return waiting.empty() && !running; }

  Task take_next() {
    const auto turn = std::ranges::min_element(waiting, {}, [&](const auto& entry) { return last_turn[entry.first]; });
    owner = turn->first;
    last_turn[owner] = ++turns;
    Entry entry = std::move(turn->second.front());
    turn->second.pop_front();
    if (turn->second.empty()) waiting.erase(turn);
    cost -= entry.cost;
    return std::move(entry.task);
  }

  void work(const Upkeep& upkeep) {
    const auto has_news = [&] { return closing || !waiting.empty(); };
    Time due = Clock::now();
    std::unique_lock lock(mutex);
    while (true) {
      if (upkeep) {
        changed.wait_until(lock, due, has_news);
      } else {
        changed.wait(lock, has_news);
      }
      if (closing && waiting.empty()) return;
      Task task = waiting.empty() ? Task() : take_next();
      const bool has_task = running = static_cast<bool>(task);
      lock.unlock();
      // What the task holds is freed here too, outside the lock.
      if (has_task) std::exchange(task, nullptr)();
      if (upkeep) due = upkeep(!has_task);
      lock.lock();
      running = false;
      if (waiting.empty()) last_turn.clear();
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::uint32_t, std::deque<Entry>> waiting;
  std::size_t cost = 0;
  std::map<std::uint32_t, std::uint64_t> last_turn;
  std::uint64_t turns = 0;
  std::uint32_t owner = 0;  // of the last task that was taken
  bool running = false;
  bool closing = false;
};

WorkQueue::WorkQueue(Upkeep upkeep)
    : state_(std::make_shared<State>()),
      thread_([state = state_, upkeep = std::move(upkeep)] { state->work(upkeep); }) {}

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->closing = true;
  }
  state_->changed.notify_all();
  if (thread_.joinable()) thread_.join();
}

void WorkQueue::post(Task task, std::size_t cost, std::uint32_t owner) {
  const std::lock_guard lock(state_->mutex);
  state_->waiting[owner].push_back({std::move(task), cost});
  state_->cost += cost;
  state_->changed.notify_all();
}

void WorkQueue::post_first(Task task, std::size_t cost, std::uint32_t owner) {
  const std::lock_guard lock(state_->mutex);
  state_->waiting[owner].push_front({std::move(task), cost});
  state_->cost += cost;
  state_->changed.notify_all();
}

std::size_t WorkQueue::waiting_cost() const {
  const std::lock_guard lock(state_->mutex);
  return state_->cost;
}

bool WorkQueue::has_waiting(std::uint32_t owner) const {
  const std::lock_guard lock(state_->mutex);
  return state_->waiting.contains(owner);
}

bool WorkQueue::holds_up_others() const {
  const std::lock_guard lock(state_->mutex);
  return state_->running && state_->waiting.size() > state_->waiting.count(state_->owner);
}

bool WorkQueue::idle() const {
  const std::lock_guard lock(state_->mutex);
  return state_->is_idle();
}

void WorkQueue::wait_until_idle() const {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] { return state_->is_idle(); });
}

void WorkQueue::abandon_after(Duration limit) {
  std::unique_lock lock(state_->mutex);
  if (!state_->changed.wait_for(lock, limit, [&] { return state_->is_idle(); })) thread_.detach();
}

}  // namespace tracegpu
