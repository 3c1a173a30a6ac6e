// What is known of a process's use of CUDA. Plain data, as in process.h; cuda_view.h has the questions to ask of it.
// A handle is an Address, and 0 stands for none or unknown.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "timeline/cuda/nccl.h"
#include "timeline/stack.h"

namespace tracegpu {

enum class CudaVerb {
  other,
  initialize,
  make,
  destroy,
  retain,  // a context that may exist already: a device's primary one, or a green context's
  release,
  reset,
  set_current,
  push,
  pop,
  launch,
  copy,
  order,  // queues an event, a wait or a host function
  synchronize,
  query,
  begin_capture,
  end_capture,
  share,
  import,
  look_up,  // a kernel
};

enum class CudaKind {
  nothing,
  context,
  green_context,
  stream,
  event,
  module,
  kernel,
  graph,
  memory_handle,  // of cuMemCreate
  reservation,    // addresses with no memory behind them
  device_memory,  // this and the rest are allocations, whose handle is their address
  managed_memory,
  pinned_memory,
  mapped_memory,  // a memory handle, in a reservation
};

enum class CudaProgress {
  unwatched,  // its return could not have been seen, so only the stack can say if it is in flight
  entered,    // and not returned
  returned,
};

struct CudaCall {
  std::string name;  // without the suffixes of its export: "cuMemAlloc"
  CudaVerb verb = CudaVerb::other;
  CudaKind kind = CudaKind::nothing;  // of `object`, `address` or `stream`, whichever it acts on
  CudaProgress progress = CudaProgress::unwatched;
  Tid tid{};
  Time began;
  std::optional<Time> ended;
  std::optional<int> result;
  Address context{};              // current as it began
  std::optional<Address> stream;  // 0 and 1 are the context's default stream, 2 the thread's own
  Address object{};
  Address address{};
  Address source{};  // of a copy; the green context or kernel that it derives from; the hash of an IPC handle
  std::uint64_t size = 0;
  std::optional<int> device;
  std::optional<int> descriptor;
  std::string kernel;     // its symbol, perhaps cut short
  bool captured = false;  // into a graph, so it ran nothing
  Address caller{};       // the return address; uprobes only
  StackRef stack;         // uprobes only, for lifecycle calls and sticky errors
  // The job only asked for the text of the error `result`. Whichever call had returned that error was not seen.
  bool asks_for_text = false;

  bool failed() const { return result.value_or(0) != 0 && result != 600; }
};

// Who made or destroyed something. In a forked child, `pid` may be an ancestor's.
struct CudaAct {
  Pid pid{};
  Tid tid{};
  Time time;
  std::string call;
  StackRef stack;
};

// A thread's first use of a stream is recorded as it happens. Later ones are known only from its last calls.
struct CudaUser {
  Tid tid{};
  Time first;
  Time last;
};

struct CudaObject {
  CudaKind kind = CudaKind::nothing;
  Address handle{};
  std::uint32_t generation = 0;  // how many remembered objects had this handle before
  Address context{};
  std::optional<int> device;
  std::uint64_t size = 0;
  std::optional<CudaAct> made;  // none if it is only known from its use
  bool older_than_trace = false;
  std::optional<CudaAct> destroyed;
  bool imported = false;
  std::uint32_t retains = 0;  // of a primary context
  bool primary = false;
  std::vector<CudaUser> users;  // of a stream
  std::optional<Time> capture_began;
  std::optional<Time> capture_ended;
};

// Allocations of every kind share one space of addresses. Each context has a default stream of its own.
struct CudaKey {
  CudaKind kind = CudaKind::nothing;
  Address handle{};
  Address context{};
  auto operator<=>(const CudaKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

CudaKey cuda_key(CudaKind kind, Address handle, Address context = {});
inline CudaKey key_of(const CudaObject& object) { return cuda_key(object.kind, object.handle, object.context); }

struct CudaKernel {
  Address handle{};
  std::string symbol;
  Time since;
};

inline Address key_of(const CudaKernel& kernel) { return kernel.handle; }

// As it was last read: at its end, at a sticky error, or at the end of the trace.
struct CudaThread {
  Tid tid{};
  Time seen;
  std::vector<Address> contexts;  // its stack, the current one last
  std::vector<CudaCall> recent;   // oldest first
  std::uint64_t calls = 0;        // all that it was seen to make
};

inline Tid key_of(const CudaThread& thread) { return thread.tid; }

// A handle that was exported to other processes, or imported from one.
struct CudaShare {
  bool exported = false;
  CudaKind kind = CudaKind::nothing;
  Address handle{};
  CudaAct act;
  std::optional<int> descriptor;
  Address token{};  // the hash of an IPC handle
  std::optional<int> device;
  std::uint64_t size = 0;
};

// A call that was given a handle after its object had been destroyed, and before it was seen to be given out again.
struct CudaStaleUse {
  CudaCall call;
  CudaObject object;
};

// The calls that a thread made before `until` are no longer on record.
struct CudaCut {
  Tid tid{};
  Time until;
};

// The first sticky error of a context: one that every later call in that context returns too.
struct CudaStickyError {
  CudaCall call;  // that reported it, which is usually later than its cause
  std::optional<int> device;
  std::optional<Time> repaired;  // by a reset or a destroy
  std::vector<CudaCall> before;  // the last calls of every thread in that context, by time
  bool before_is_cut = false;    // some thread had made more
  std::vector<CudaCut> cuts;     // which threads; older recordings do not say
  bool launches_block = false;   // the job ran with CUDA_LAUNCH_BLOCKING=1
};

// The CUDA that a fork copied, and that the child cannot use.
struct CudaInheritance {
  Pid from{};                          // the ancestor that had initialized it
  std::optional<CudaAct> initialized;  // none if its cuInit was not seen, and its calls or mappings show it
  std::optional<int> result;           // of that cuInit
};

// An event too: a recorder has taken a process on, or has failed to.
struct CudaRecorder {
  std::string name;  // "cupti", "uprobes", or empty
  std::string why;
  std::string library;
  std::vector<std::string> gaps;       // which calls it has missed
  std::optional<bool> launches_block;  // CUDA_LAUNCH_BLOCKING at cuInit, if the injected library saw it
  bool operator==(const CudaRecorder&) const = default;
};

struct CudaStreamBacklog {
  Address stream{};
  Tid tid{};                       // if it is a thread's own default stream
  Time finished_before;            // all that was queued on it before this is known to have finished
  std::uint64_t launches = 0;      // that are not
  std::optional<CudaCall> oldest;  // of those
};

// An event too: what the work logs of a living process showed of the GPU's progress.
struct CudaBacklog {
  Time seen;
  Time since;            // the logs had forgotten some of the work before this
  Time finished_before;  // on the streams that are not listed
  std::vector<CudaStreamBacklog> streams;
};

// An event too: the driver has written a core dump. Reading it is unwinding its stack.
struct GpuDump {
  Time time;  // when it was begun
  std::string path;
  StackRef stack;
};

// A process that NVML lists on a GPU. Of another user's, only the memory is known, except to root.
struct GpuUser {
  Pid pid{};
  std::string name;
  std::optional<int> rank;
  std::optional<Time> started;
  std::uint64_t memory = 0;
  bool of_other_user = false;
};

struct GpuMemory {
  std::uint32_t index = 0;  // as nvidia-smi counts
  std::string pci_address;
  std::uint64_t total = 0;
  std::uint64_t free = 0;
  std::vector<GpuUser> users;
};

// An event too: who held the memory of the host's GPUs, just after a process had run out of it.
struct GpuCensus {
  Time time;
  std::vector<GpuMemory> gpus;
};

// How many entries each bound on a CudaState has cost it.
struct CudaDropped {
  std::uint64_t live = 0;
  std::uint64_t destroyed = 0;
  std::uint64_t kernels = 0;
  std::uint64_t threads = 0;
  std::uint64_t stream_users = 0;
  std::uint64_t shares = 0;
  std::uint64_t stale_uses = 0;
  std::uint64_t failures = 0;
  std::uint64_t sticky_errors = 0;
  std::uint64_t calls_before_errors = 0;
};

struct CudaState {
  CudaRecorder recorder;
  std::optional<CudaAct> initialized;  // its own first cuInit
  std::optional<int> init_result;
  bool has_worked = false;    // some call has succeeded
  bool has_captured = false;  // it has begun to capture a graph
  std::optional<CudaInheritance> inherited;
  std::map<CudaKey, CudaObject> live;
  std::vector<CudaObject> destroyed;  // the latest of each kind, oldest first
  std::map<Address, CudaKernel> kernels;
  std::map<Tid, CudaThread> threads;
  std::vector<CudaShare> shares;
  std::vector<CudaStaleUse> stale_uses;  // the first few
  std::vector<CudaCall> failures;        // the first few and the latest
  std::vector<CudaStickyError> sticky_errors;
  CudaDropped dropped;
  std::optional<CudaBacklog> backlog;  // the last that was read
  std::optional<GpuDump> dump;         // the first
  std::optional<GpuCensus> census;     // the last
  NcclState nccl;

  // Whether it has loaded the driver, as far as is known.
  bool used() const {
    return !recorder.why.empty() || inherited || !threads.empty() || !live.empty() || !nccl.communicators.empty();
  }
};

// An event: a thread's last calls, read from its log.
struct CudaThreadSeen {
  std::vector<Address> contexts;
  std::vector<CudaCall> recent;
  std::uint64_t calls = 0;
  bool at_error = false;  // the thread has just met a sticky error
  // At a sticky error, its launches, copies, events and successful waits, which go back much further than `recent`.
  std::vector<CudaCall> work;
  std::uint64_t work_calls = 0;  // all such that it was seen to make
};

}  // namespace tracegpu
