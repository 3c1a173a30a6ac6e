// What each event does to a timeline.
#pragma once

#include "timeline/timeline.h"

namespace tracegpu {

class EventApplier {
 public:
  EventApplier(Timeline& timeline, const Event& event) : timeline_(timeline), event_(event) {}

  void operator()(const Forked& forked);
  void operator()(const ProcessFound& found);
  void operator()(const ThreadStarted& started);
  void operator()(const Executed& executed);
  void operator()(const MemoryCleared& cleared);
  void operator()(const Interpreter& interpreter);
  void operator()(const Renamed& renamed);
  void operator()(const ThreadExited& exited);
  void operator()(const ProcessExited& exited);
  void operator()(const Mapping& mapping);
  void operator()(const Unmapped& unmapped);
  void operator()(const ForkAdvised& advised);
  void operator()(const LibraryLoad& load);
  void operator()(const Signal& signal);
  void operator()(const SignalTaken& taken);
  void operator()(const OomKill& kill);
  void operator()(const CodeChanged& changed);
  void operator()(const AbortTexts& texts);
  void operator()(const Limits& limits);
  void operator()(const ExceptionSeen& seen);
  void operator()(const RankSet& set);
  void operator()(const OutsideCall& call);
  void operator()(const FabricState& fabric);
  void operator()(const Fault& fault);
  void operator()(const FaultMapping& found);
  void operator()(const ThreadSeen& seen);
  void operator()(const Looked& looked);
  void operator()(const MovedAgain& moved);
  void operator()(const Profiled& profiled);
  void operator()(const StackUnwound& unwound);
  void operator()(const Lost& lost);
  void operator()(const Checkpoint& checkpoint);
  void operator()(const ProcessKnown& known);
  void operator()(const TraceEnded& ended);
  void operator()(const CudaRecorder& recorder);
  void operator()(const CudaCall& call);
  void operator()(const CudaThreadSeen& seen);
  void operator()(const CudaBacklog& backlog);
  void operator()(const GpuCensus& census);
  void operator()(const GpuDump& dump);
  void operator()(const NcclRecorder& recorder);
  void operator()(const NcclCommunicator& communicator);
  void operator()(const GpuXid& xid);
  void operator()(const DescriptorsSent& sent);
  void operator()(const DescriptorsReceived& received);
  void operator()(const DescriptorTable& table);

 private:
  Process* living(Pid pid);
  Process& begin_process(ProcessKey key, Pid parent);
  // The event's own process and thread, made up if their start was lost.
  Process& process();
  Thread& thread();
  // For a change to this range of memory. If it is too late to be applied, the range is forgotten instead.
  bool comes_in_time(Range range);
  Transfer& transfer(TransferId id);

  Timeline& timeline_;
  const Event& event_;
};

}  // namespace tracegpu
