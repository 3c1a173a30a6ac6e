// What is known of a process and its threads. Plain data: Timeline builds it, and a checkpoint saves it as it is.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "timeline/abort_texts.h"
#include "timeline/address_space.h"
#include "timeline/cuda/state.h"
#include "timeline/limits.h"
#include "timeline/outside.h"
#include "timeline/python/exception.h"
#include "timeline/stack.h"
#include "timeline/transfer.h"

namespace tracegpu {

// A thread that did something to a traced process. It need not be traced itself.
struct Actor {
  Pid pid{};
  Tid tid{};
  std::string name;
};

inline constexpr std::string_view plain_rank_source = "environment";
inline constexpr std::string_view lightning_source = "lightning";

// How a program came by its place in a job.
struct Placing {
  std::string source;                // who gave the rank: "torchrun", "mpi", "slurm", or one of the two above
  std::optional<int> launcher_rank;  // the rank that it was given, where it has shown itself to be a launcher
  bool set_by_itself = false;        // through os.environ, after its exec
  bool under_slurm = false;          // it is, or descends from, a batch script or a task of srun
  std::optional<int> port;           // where torchrun's ranks meet, which tells apart jobs that share a run id
  std::string address;               // the host on which they meet
  // Lightning gives these two in place of a rank.
  std::optional<int> local_rank;
  std::optional<int> node_rank;
  std::optional<int> world_size;
  bool operator==(const Placing&) const = default;
};

struct Program {
  std::string path;
  std::vector<std::string> arguments;  // with secrets masked
  std::uint32_t uid = 0;
  std::optional<int> rank;
  std::string job_id;
  std::string slurm_job;             // by its environment
  std::string cgroup;                // in the version 2 hierarchy, as it began; empty for the root
  bool privileged = false;           // it has rights that its user lacks, as under a set-id bit
  bool cuda_launches_block = false;  // it began with CUDA_LAUNCH_BLOCKING=1
  Placing placing;
};

// A CPython interpreter that a process has mapped.
struct Interpreter {
  std::string version;
  std::string why_unreadable;
  std::string why_no_exceptions;  // if its frames can be read, but it could not be probed
};

enum class SignalFate {
  queued,
  merged,  // with one that was already pending
  ignored,
  dropped,  // the queue was full
  handled,
  defaulted,  // the default action was taken
};

struct Signal {
  int number = 0;
  int code = 0;
  Time time;
  Tid target{};
  bool to_process = false;
  // The thread that was running. It is the sender only if `code` says that a process sent the signal.
  std::optional<Actor> context;
  std::uint32_t context_uid = 0;
  bool context_exiting = false;
  std::string context_syscall;
  SignalFate fate = SignalFate::queued;
  std::optional<Address> address;
  std::vector<std::string> context_command;  // of a sender of a fatal signal that is not traced, with secrets masked
  std::uint64_t target_resident = 0;         // in bytes, at a signal that kills it or asks it to stop
};

struct Syscall {
  std::string name;
  std::vector<Address> arguments;
};

enum class Moment {
  fault,         // this thread's fault
  beside_fault,  // another thread's fault
  end,           // the thread's last moment
  trace_end,
  descriptor_loss,
  cuda_error,
};

struct Snapshot {
  Moment moment = Moment::end;
  Time time;
  std::string state;  // "running", "runnable", "sleeping", "uninterruptible", "stopped"
  std::optional<Syscall> syscall;
  Address pc{};
  Address sp{};
  StackRef stack;
  Tid mutex_owner{};  // of the mutex that it waits for, as its own pid namespace numbers threads; 0 if unknown
};

struct Register {
  std::string name;
  Address value{};
};

// A crash signal that a thread took and did not recover from.
struct Fault {
  Time time;
  int signal = 0;
  int code = 0;
  std::optional<Address> address;
  std::string access;  // "read", "write" or "fetch", for a page fault
  bool handled = false;
  std::uint32_t cpu = 0;
  std::string code_bytes;  // at the pc, in hex
  std::vector<Register> registers;
  Snapshot snapshot;
  std::string code_before;  // up to the pc, in hex
};

struct FileAtFault {
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;       // since 1970
  std::uint64_t filesystem_size = 0;  // 0 unless it is a tmpfs with a size
  std::uint64_t filesystem_used = 0;
};

// A file of code that was written to after the process had mapped it. This is looked for only as the process fails.
struct CodeChanged {
  std::string path;
  Time modified;
  std::uint64_t size = 0;
};

// The kernel's own word on the mapping that held a fault address.
struct FaultMapping {
  Address address{};
  Mapping mapping;
  std::optional<FileAtFault> file;
};

// How a thread began.
struct Origin {
  Time started;
  bool older_than_trace = false;
  Tid creator{};  // 0 if unknown. For a process's first thread it is in the parent
  StackRef stack;
  Address thread_pointer{};
  Address join_word{};      // what pthread_join waits on
  Address stack_pointer{};  // some address in its stack
};

struct Thread {
  Tid tid{};
  std::string name;
  Origin origin;
  std::optional<Time> ended;
  std::vector<Fault> faults;  // the original, then the one that ended its handler
  std::optional<FaultMapping> fault_mapping;
  std::optional<Snapshot> beside_fault;
  std::vector<Snapshot> at_cuda_errors;
  std::optional<Snapshot> last;
};

struct ThreadLeftBehind {
  Pid pid{};  // the parent, or an earlier ancestor
  Tid tid{};
  std::string name;
  Origin origin;
};

struct Fork {
  Tid by{};
  StackRef stack;
  bool shares_memory = false;  // vfork, or posix_spawn
  std::uint32_t parent_threads = 0;
  std::vector<ThreadLeftBehind> left_behind;  // emptied by exec
};

struct MemoryUser {
  Pid pid{};
  std::string name;
  std::uint64_t resident = 0;
};

struct OomKill {
  Time time;
  Actor allocator;
  std::uint64_t cgroup_limit = 0;   // 0 if no cgroup was full
  std::vector<MemoryUser> largest;  // the victim, and the largest other traced processes a moment later
  bool whole_group = false;         // memory.oom.group is set, so the kernel kills the rest of the cgroup too
};

// The descriptors that the kernel dropped at a process's limit. All but the counts are of the first loss.
struct DescriptorLoss {
  Time time;
  Tid tid{};
  TransferId transfer{};
  std::uint64_t first_offered = 0;
  std::uint64_t first_dropped = 0;
  std::optional<DescriptorTable> table;
  std::optional<Snapshot> snapshot;
  Time last_time;
  Tid last_tid{};
  std::uint64_t messages = 0;
  std::uint64_t dropped = 0;
};

// A file that came from another process, and may have been mapped.
struct ReceivedMemory {
  TransferId transfer{};
  Time time;
  Pid from{};  // 0 if unknown
  std::uint64_t inode = 0;
  std::string name;
};

struct Exit {
  Time time;
  std::optional<int> wait_status;  // unknown if the process left the trace, or its exit was lost
  bool in_another_job = false;     // so whatever ended it is that job's incident
};

struct Look;
struct Profile;

// An event too: a job that had been looked at for standing still has begun to move.
struct MovedAgain {
  Time still_since;
  Time time;
};

// A pid alone does not name a process: pids are reused.
struct ProcessKey {
  Pid pid{};
  Time started;
  auto operator<=>(const ProcessKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Process {
  static constexpr std::size_t remembered_signals = 64;
  static constexpr std::size_t remembered_memory = 1024;
  static constexpr std::size_t remembered_looks = 8;

  ProcessKey key;
  Pid inner_pid{};  // as its own pid namespace sees it
  Pid parent{};
  ProcessKey root;            // its earliest traced ancestor, or itself
  std::optional<Time> found;  // when the trace took it in, if it was already running
  std::string name;
  Program program;
  std::optional<Interpreter> interpreter;
  std::optional<Time> executed;
  std::optional<Fork> fork;
  std::map<Tid, Thread> threads;
  std::vector<Thread> ended_threads;
  AddressSpace memory;
  Time memory_as_of;                           // its last change, or its last copy by a fork. Not saved
  std::vector<Signal> signals;                 // sent to it, oldest first
  std::optional<DescriptorTable> descriptors;  // at its last loss, or as it died
  std::optional<DescriptorLoss> descriptor_loss;
  std::vector<ReceivedMemory> received_memory;
  std::vector<CodeChanged> changed_code;
  std::vector<AbortTexts> abort_texts;    // of its latest aborts, oldest first
  std::optional<Limits> limits;           // as it died
  std::vector<ExceptionSeen> exceptions;  // the latest, oldest first
  std::vector<OutsideCall> calls;         // the latest, oldest first
  std::optional<FabricState> fabric;      // at its last failure or look
  std::optional<OomKill> oom_kill;
  std::optional<Exit> exit;
  CudaState cuda;
  std::vector<std::shared_ptr<const Look>> looks;  // the latest, oldest first
  std::vector<MovedAgain> moved_again;
  std::shared_ptr<const Profile> profile;  // the latest

  Pid pid() const { return key.pid; }
  bool alive_at(Time time) const { return key.started <= time && (!exit || exit->time >= time); }
  // The signal that killed it, or 0.
  int fatal_signal() const;
  // The thread that had this id at `time`, or had it last before.
  const Thread* thread(Tid tid, Time time) const;
  // In the order in which they started.
  std::vector<const Thread*> threads_at(Time time) const;
};

}  // namespace tracegpu
