#include "incidents/thread_view.h"

#include <algorithm>
#include <utility>
#include "incidents/waits/graph.h"

namespace tracegpu {

ThreadView view_dying_thread(const Timeline& timeline, const Thread& thread, Time time) {
  ThreadView view{.thread = &thread};
  const Snapshot* last = thread.last ? &*thread.last : nullptr;
  if (!thread.faults.empty()) {
    view.own_fault = &thread.faults.front();
    if (last == nullptr) last = &thread.faults.back().snapshot;
  }
  const Snapshot* beside = thread.beside_fault && thread.beside_fault->time == time ? &*thread.beside_fault : nullptr;
  view.snapshot = beside != nullptr ? beside : last;

  // The saved registers of a thread that is on a CPU are stale.
  const bool exact = beside != nullptr && beside->state != "running";
  // As a signal interrupts a system call, the kernel may move the pc back onto the call's instruction.
  const bool unmoved = exact && last != nullptr && beside->sp == last->sp &&
                       number(beside->pc) - number(last->pc) <= (beside->syscall && last->syscall ? 4U : 0U);
  if (exact && !unmoved) view.stack = timeline.stack(beside->stack);
  if (view.stack == nullptr && last != nullptr) {
    view.stack = timeline.stack(last->stack);
    if (!unmoved && last->time > time) view.stack_delay = last->time - time;
  }
  return view;
}

std::vector<ThreadView> view_living_threads(const Timeline& timeline, const Process& process) {
  std::vector<ThreadView> views;
  const bool was_last_look = !process.looks.empty() && process.looks.back()->is_last();
  for (const Thread* thread : process.threads_at(timeline.now())) {
    const ThreadLook* looked = was_last_look ? process.looks.back()->thread(thread->tid) : nullptr;
    // A recording from before there were looks has only the thread's own snapshot.
    const Snapshot* last = looked != nullptr ? &looked->snapshot : thread->last ? &*thread->last : nullptr;
    if (last != nullptr && last->moment == Moment::trace_end)
      views.push_back({.thread = thread, .snapshot = last, .stack = timeline.stack(last->stack)});
  }
  return views;
}

std::optional<ThreadView> view_waiting_thread(const WaitGraph& graph, const Waiter& waiter) {
  const Thread* thread = waiter.process->thread(waiter.thread->tid, waiter.look->time);
  if (thread == nullptr) return std::nullopt;
  const Snapshot& snapshot = waiter.thread->snapshot;
  return ThreadView{.thread = thread,
                    .snapshot = &snapshot,
                    .stack = waiter.timeline->stack(snapshot.stack),
                    .waiter = &waiter,
                    .graph = &graph};
}

std::vector<ThreadView> view_waiting_threads(const WaitGraph& graph, const Process& process) {
  std::vector<ThreadView> views;
  for (const std::size_t i : graph.threads_of(process)) {
    if (const auto view = view_waiting_thread(graph, graph.waiters[i])) views.push_back(*view);
  }
  return views;
}

PythonView view_python(const Process& process, const std::vector<ThreadView>& threads) {
  PythonView view;
  if (!process.interpreter) return view;
  bool any_stack = false;
  bool any_python = false;
  for (const ThreadView& thread : threads) {
    any_stack = any_stack || thread.stack != nullptr;
    if (thread.stack == nullptr || !thread.stack->python) continue;
    const PythonState& state = *thread.stack->python;
    // The first thread's is the nearest to the incident.
    if (!std::exchange(any_python, true)) view = {{}, nullptr, state.collecting, state.finalizing};
    if (state.holds_gil && view.gil_holder == nullptr) view.gil_holder = thread.thread;
  }
  view.why_no_frames = process.interpreter->why_unreadable;
  if (view.why_no_frames.empty() && any_stack && !any_python) {
    view.why_no_frames =
        "the process failed before trace-gpu had read this interpreter's file, or the kernel's table of interpreters "
        "was full";
  }
  return view;
}

}  // namespace tracegpu
