// The recording format. It is not the model: every name in the file is spelled out here or in shapes/, so renaming or
// reordering a type, a member or an enumerator cannot change it. Add names freely, but never rename or reuse one.
// Released readers stop at an enum value that they do not know, so a new fact goes into a new event or field.
#pragma once

#include "recording/shapes/cuda.h"
#include "recording/shapes/descriptors.h"
#include "recording/shapes/failures.h"
#include "recording/shapes/looks.h"
#include "recording/shapes/memory.h"
#include "recording/shapes/outside.h"
#include "recording/shapes/processes.h"
#include "recording/shapes/stacks.h"
#include "recording/shapes/trace.h"

namespace tracegpu::schema {

// An event with no name here does not compile.
template <class What>
struct EventName;

#define TG_EVENT(What, name)                        \
  template <>                                       \
  struct EventName<What> {                          \
    static constexpr std::string_view value = name; \
  }

TG_EVENT(Forked, "fork");
TG_EVENT(ProcessFound, "process");
TG_EVENT(ThreadStarted, "thread");
TG_EVENT(Executed, "exec");
TG_EVENT(MemoryCleared, "memory-cleared");
TG_EVENT(Renamed, "rename");
TG_EVENT(ThreadExited, "thread-exit");
TG_EVENT(ProcessExited, "exit");
TG_EVENT(Mapping, "map");
TG_EVENT(Unmapped, "unmap");
TG_EVENT(LibraryLoad, "library-load");
TG_EVENT(ForkAdvised, "fork-advice");
TG_EVENT(Signal, "signal");
TG_EVENT(SignalTaken, "signal-taken");
TG_EVENT(OomKill, "oom-kill");
TG_EVENT(Fault, "fault");
TG_EVENT(FaultMapping, "fault-mapping");
TG_EVENT(ThreadSeen, "thread-seen");
TG_EVENT(Looked, "look");
TG_EVENT(MovedAgain, "moved-again");
TG_EVENT(StackUnwound, "stack");
TG_EVENT(Lost, "lost");
TG_EVENT(Checkpoint, "checkpoint");
TG_EVENT(ProcessKnown, "process-state");
TG_EVENT(TraceEnded, "end");
TG_EVENT(DescriptorsSent, "fds-sent");
TG_EVENT(DescriptorsReceived, "fds-received");
TG_EVENT(DescriptorTable, "fd-table");
TG_EVENT(CudaRecorder, "cuda-recorder");
TG_EVENT(CudaCall, "cuda-call");
TG_EVENT(CudaThreadSeen, "cuda-thread");
TG_EVENT(CudaBacklog, "cuda-backlog");
TG_EVENT(NcclRecorder, "nccl-recorder");
TG_EVENT(NcclCommunicator, "nccl-communicator");
TG_EVENT(GpuXid, "xid");
TG_EVENT(Interpreter, "python");
TG_EVENT(CodeChanged, "code-changed");
TG_EVENT(AbortTexts, "abort-texts");
TG_EVENT(Limits, "limits");
TG_EVENT(ExceptionSeen, "exception");
TG_EVENT(RankSet, "rank");
TG_EVENT(OutsideCall, "call");
TG_EVENT(FabricState, "fabric");
TG_EVENT(Profiled, "profile");
TG_EVENT(GpuDump, "gpu-dump");
TG_EVENT(GpuCensus, "gpu-memory");

template <class... What>
constexpr std::array<std::string_view, sizeof...(What)> names_of(const std::variant<What...>* /*events*/) {
  return {EventName<What>::value...};
}

// In the order of Event::What.
inline constexpr auto event_names = names_of(static_cast<const Event::What*>(nullptr));

}  // namespace tracegpu::schema
