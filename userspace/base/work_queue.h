// A thread that does slow work for another, which must never wait.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "base/ids.h"

namespace tracegpu {

// One owner's tasks run in the order in which they were posted, and the owner who has waited longest for a turn
// goes next. Any thread may call it.
class WorkQueue {
 public:
  using Task = std::function<void()>;
  // Runs on the queue's thread after each task, and at the time that it last returned. `idle` says that it is the
  // latter.
  using Upkeep = std::function<Time(bool idle)>;

  explicit WorkQueue(Upkeep upkeep = {});
  // Finishes what has been posted, unless `abandon_after` has given up on that.
  ~WorkQueue();
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  // A task must not throw. `cost` is in a unit of the caller's choice.
  void post(Task task, std::size_t cost = 1, std::uint32_t owner = 0);
  // The same, but ahead of that owner's other tasks. A long task takes turns by posting its own remainder so.
  void post_first(Task task, std::size_t cost, std::uint32_t owner);

  // The cost of the tasks that have not begun.
  std::size_t waiting_cost() const;
  bool has_waiting(std::uint32_t owner) const;
  // Whether the task that is running holds up another owner's.
  bool holds_up_others() const;
  // Whether no task is waiting or running.
  bool idle() const;
  void wait_until_idle() const;
  // Waits this long for the tasks, and then leaves the thread to itself. They must own all that they use.
  void abandon_after(Duration limit);

 private:
  struct State;

  std::shared_ptr<State> state_;  // the thread may outlive us
  std::thread thread_;
};

}  // namespace tracegpu
