// Everything that a trace can say. A recording is a header and a sequence of these.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "timeline/cuda/xid.h"
#include "timeline/process.h"
#include "timeline/profile.h"

namespace tracegpu {

// The event's pid and tid are the creator's.
struct Forked {
  Pid child{};
  Pid inner_pid{};
  Pid parent{};
  std::string name;
  Origin origin;
  bool shares_memory = false;
  std::uint32_t parent_threads = 0;
};

// A process that was already running when the trace took it in.
struct ProcessFound {
  Time started;
  Pid inner_pid{};
  Pid parent{};
  std::string name;
  Program program;
};

struct ThreadStarted {
  std::string name;
  Origin origin;
};

struct Executed {
  std::string name;
  Program program;
};

// exec has dropped the old program's mappings. The new one's follow, and then Executed.
struct MemoryCleared {};

// Python code has set RANK in its own environment, as under Ray Train, or torch.multiprocessing.spawn has started it.
struct RankSet {
  int rank = 0;
};

struct Renamed {
  std::string name;
};

struct ThreadExited {};

struct ProcessExited {
  std::string name;
  std::optional<int> wait_status;  // none when it only left the traced cgroup
  bool in_another_job = false;
};

struct Unmapped {
  Range range;
  Removal how = Removal::munmap;
  StackRef stack;
};

struct ForkAdvised {
  Range range;
  bool copied = false;
};

struct SignalTaken {
  int number = 0;
  int code = 0;
  std::optional<Address> address;
  SignalFate fate = SignalFate::handled;
};

struct ThreadSeen {
  std::string name;
  Snapshot snapshot;
};

struct Looked {
  std::shared_ptr<const Look> look;
};

struct Profiled {
  std::shared_ptr<const Profile> profile;
};

struct StackUnwound {
  StackId id{};
  Stack stack;
};

inline constexpr char not_saved[] = "not-saved";

// The running total of one kind of loss.
struct Lost {
  std::string source;
  std::uint64_t total = 0;

  struct Share {
    Pid pid{};
    std::uint64_t count = 0;
  };
  // Those of the losses since the last such event that are known to be one process's. These are not saved.
  std::vector<Share> shares;
};

// Stands for events that have left the window. A ProcessKnown follows for each process alive at this point.
struct Checkpoint {
  std::uint64_t skipped_events = 0;
};

struct ProcessKnown {
  std::shared_ptr<const Process> process;
};

struct TraceEnded {
  std::string reason;
};

// The event's pid and tid are those of the thread that it happened to.
struct Event {
  using What =
      std::variant<Forked, ProcessFound, ThreadStarted, Executed, MemoryCleared, Renamed, ThreadExited, ProcessExited,
                   Mapping, Unmapped, ForkAdvised, Signal, SignalTaken, OomKill, Fault, FaultMapping, ThreadSeen,
                   Looked, MovedAgain, StackUnwound, Lost, Checkpoint, ProcessKnown, TraceEnded, DescriptorsSent,
                   DescriptorsReceived, DescriptorTable, CudaRecorder, CudaCall, CudaThreadSeen, CudaBacklog,
                   NcclRecorder, NcclCommunicator, GpuXid, Interpreter, CodeChanged, AbortTexts, Limits, LibraryLoad,
                   ExceptionSeen, RankSet, OutsideCall, FabricState, Profiled, GpuDump, GpuCensus>;
  Time time;
  Pid pid{};
  Tid tid{};
  What what;
};

// Signals beyond the rate limit. They are counted with the losses, but no conclusion rests on them.
inline constexpr char repeated_signals[] = "repeated-signals";

struct MissingFeature {
  std::string name;
  std::string effect;
};

// The one incident that a recording is about.
struct Subject {
  ProcessKey process;
  Time time;
};

// All that is known of a host that stopped answering while it held ranks. The hub writes a recording with only a header
// for it, whose start is when the host was last heard from.
struct Silence {
  std::vector<int> ranks;
  std::uint32_t interval_ms = 0;  // between its heartbeats
  bool restarted = false;         // it has booted again since
};

struct Header {
  std::string tool_version;
  std::string host;
  std::string kernel;
  std::string architecture;
  std::string cpu;
  std::string cpu_flags;  // as in /proc/cpuinfo
  std::string target;     // what was traced, in words
  Time started;
  std::int64_t wall_clock_ns = 0;  // since 1970, at `started`
  std::vector<std::string> hooks;
  std::vector<MissingFeature> missing;
  std::vector<Pid> targets;  // the launched command, or the processes of -p
  std::optional<Subject> subject;
  std::optional<Silence> silence;
  bool without_last_words = false;  // their capture was turned off
  int cpus = 0;                     // none in a recording from before this was saved
};

// For std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace tracegpu
