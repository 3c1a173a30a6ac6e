// What each thread was doing at an incident, chosen from the snapshots that there are of it.
#pragma once

#include "timeline/timeline.h"

namespace tracegpu {

struct Waiter;
struct WaitGraph;

struct ThreadView {
  const Thread* thread = nullptr;
  bool crashed = false;
  const Snapshot* snapshot = nullptr;  // gives the state and the system call; null if the thread was never seen
  const Stack* stack = nullptr;
  // How long after the incident the stack was copied, if the thread may have moved by then.
  std::optional<Duration> stack_delay;
  const Fault* own_fault = nullptr;         // a fault besides the incident's
  std::string_view failed_how = "crashed";  // if `crashed` is set
  bool in_cuda_call = false;                // its stack was copied as a call of the CUDA driver returned
  const Waiter* waiter = nullptr;           // its place in a graph of waits, if it was looked at while it lived
  const WaitGraph* graph = nullptr;         // of that waiter
};

// A thread of a process that failed at `time` and died of it, other than the one that failed.
ThreadView view_dying_thread(const Timeline& timeline, const Thread& thread, Time time);
// The threads of a process that outlived the trace.
std::vector<ThreadView> view_living_threads(const Timeline& timeline, const Process& process);
// None if the timeline does not know the thread.
std::optional<ThreadView> view_waiting_thread(const WaitGraph& graph, const Waiter& waiter);
// The threads of a process as a look found them. They point into the graph.
std::vector<ThreadView> view_waiting_threads(const WaitGraph& graph, const Process& process);

struct PythonView {
  std::string why_no_frames;  // empty if they were captured, or if there is no interpreter
  const Thread* gil_holder = nullptr;
  bool collecting = false;
  bool finalizing = false;
};

PythonView view_python(const Process& process, const std::vector<ThreadView>& threads);

}  // namespace tracegpu
