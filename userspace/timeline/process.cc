#include "timeline/process.h"

#include <sys/wait.h>

#include <algorithm>

namespace tracegpu {

int Process::fatal_signal() const {
  return exit && exit->wait_status && WIFSIGNALED(*exit->wait_status) ? WTERMSIG(*exit->wait_status) : 0;
}

const Thread* Process::thread(Tid tid, Time time) const {
  const auto living = threads.find(tid);
  if (living != threads.end() && living->second.origin.started <= time) return &living->second;
  const auto ended = std::find_if(ended_threads.rbegin(), ended_threads.rend(),
                                  [&](const Thread& t) { return t.tid == tid && t.origin.started <= time; });
  return ended == ended_threads.rend() ? nullptr : &*ended;
}

std::vector<const Thread*> Process::threads_at(Time time) const {
  std::vector<const Thread*> alive;
  const auto consider = [&](const Thread& thread) {
    if (thread.origin.started <= time && thread.ended.value_or(time) >= time) alive.push_back(&thread);
  };
  for (const auto& [tid, thread] : threads) consider(thread);
  std::ranges::for_each(ended_threads, consider);
  std::ranges::sort(alive, {}, [](const Thread* t) { return std::pair(t->origin.started, t->tid); });
  return alive;
}

}  // namespace tracegpu
