// What a look at a living process found: where each thread stands, what it waits on, and whether it has moved.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "timeline/process.h"

namespace tracegpu {

enum class WaitKind {
  none,  // the thread is running, or is in a call that is not understood
  gil,
  mutex,        // one of the C library's, which names its owner
  python_lock,  // Python also builds its events, queues and futures on these
  join,
  futex,  // a condition variable, a semaphore or anything else that has no owner
  descriptors,
  file_lock,
  child,
  path,  // it is opening or examining a file
  sleep,
  signal,
};

struct AwaitedDescriptor {
  int number = 0;
  bool to_write = false;
};

struct Wait {
  WaitKind kind = WaitKind::none;
  Address object{};  // the lock, the future or the futex word
  // Of a Python lock: "Lock", "RLock", "SemLock", "process" for multiprocessing's locks, "import" or "stream".
  std::string type;
  std::string variable;  // the name by which the waiting code knows it
  // Whoever holds it or is being joined: by id, as the process's own pid namespace numbers threads, or by pthread_t.
  Tid owner{};
  Address owner_pointer{};
  Pid child{};  // as its own pid namespace numbers processes; 0 stands for any child
  std::vector<AwaitedDescriptor> descriptors;
  std::string path;
  std::optional<Time> until;  // by when the call will have timed out, if that could be read
};

enum class RunState {
  runs,
  waits,
  waits_with_timeout,  // so it wakes whether or not anything has happened
};

// What one look measured of a thread. The hashes are 0 where they do not apply, and only their equality has a meaning.
struct Reading {
  Time time;
  RunState run_state = RunState::waits;
  std::uint64_t cpu_ns = 0;
  std::uint64_t queued_ns = 0;    // ready to run, with no CPU
  std::uint64_t turns = 0;        // on a CPU
  std::uint64_t bytes = 0;        // read and written
  std::uint64_t traffic = 0;      // on the sockets that it waits on
  std::uint64_t all_traffic = 0;  // on all its process's TCP sockets, if it sleeps in a loop that looks for a file
  std::uint64_t cuda_calls = 0;
  std::uint64_t nccl_calls = 0;  // one more than its process has made, if it has a communicator
  // Of a Python thread inside a library that waits by spinning: a hash of the values in all its frames.
  std::uint64_t busy_wait = 0;
  std::uint64_t variables = 0;  // a hash of the values in the user's own frames
  std::uint64_t place = 0;      // a hash of where it waits
  std::uint64_t registers = 0;  // a hash of those of a thread that is running in user space
  StackRef stack;               // of a thread that is running
  bool same_stack = false;      // all but the innermost part of that held the same bytes at the reading before
};

// An exception that a thread is in an `except` or a `finally` for, or that has ended the main program.
struct HandledException {
  std::string type;
  std::string text;
  std::string raised_in;  // a function
  bool uncaught = false;
};

// A thread that has ended, or a future or a task that has failed, which waiting code still has in a variable.
struct EndedWork {
  std::string name;                           // of the thread
  std::optional<HandledException> exception;  // of the future
};

struct ThreadLook {
  Tid tid{};
  Tid inner_tid{};
  Address thread_pointer{};
  std::string name;
  Snapshot snapshot;
  Wait wait;
  std::optional<Time> asleep_since;       // it has not been on a CPU since then
  std::vector<std::string> kernel_stack;  // innermost first, in an uninterruptible wait or the opening of a file
  std::optional<Mount> mount;             // of the file that such a wait is on
  std::vector<Reading> readings;          // oldest first; the last is of the look that the rest describes

  std::string python_name;
  bool daemon = false;
  std::optional<HandledException> exception;
  std::vector<Address> holds;      // the locks whose `with` it is inside, and the future that it is working on
  std::vector<std::string> paths;  // that the code around a sleep has at hand, if that code tests or locks files
  std::vector<EndedWork> ended_work;
  std::vector<Stack> tasks;  // those that are suspended in its event loop, the main one first
  bool reads_clock = false;  // the user's innermost function does, so a loop there may have a deadline
};

enum class OpenKind { pipe, tcp, unix_socket, other_socket, file, terminal, process, other };

struct SocketState {
  std::string local;  // "10.0.3.7:9000", or the path of a Unix socket
  std::string peer;
  std::uint64_t peer_inode = 0;  // of a Unix socket
  bool listening = false;
  bool connecting = false;
  std::uint64_t unread = 0;  // in bytes; of a listener, the connections that it has not accepted
  std::uint64_t unsent = 0;
  std::uint64_t traffic = 0;      // the bytes that have passed, both ways
  std::uint32_t segments = 0;     // that it has sent
  std::uint32_t retransmits = 0;  // less those that turned out to be needless
  std::optional<Time> last_received;
  std::uint32_t backoff = 0;  // how many times in a row its oldest data has been sent again, with no answer
  std::string interface;      // that has its local address
  bool link_down = false;     // that interface is down, or has no carrier
};

// A descriptor that a thread waits on, or through which its process could end another's wait.
struct OpenFile {
  int number = 0;
  OpenKind kind = OpenKind::other;
  std::uint64_t inode = 0;
  std::string name;  // as /proc gives it
  bool readable = false;
  bool writable = false;
  std::optional<Pid> locked_by;  // it holds a lock on the file, which this process took; 0 if the kernel does not say
  Pid process{};                 // of a pidfd
  std::optional<SocketState> socket;
};

// A process of the same user, outside the job, that holds what one of the job's threads waits on.
struct OutsideHolder {
  Pid pid{};
  std::string name;
  Time started;
  OpenFile file;
};

// A child that has ended, and that its parent has not yet waited for.
struct EndedChild {
  Pid pid{};
  std::string name;
  int wait_status = 0;
};

enum class LookReason {
  trace_end,  // one look, which cannot show whether anything moves
  asked,      // by trace-gpu snapshot
  stall,      // the job has stood still for as long as --hang-after allows
  ending,     // the job was standing still when it began to fail
};

// The processes of a job are looked at together, and their looks share a time.
struct Look {
  Time time;
  LookReason reason = LookReason::trace_end;
  Time still_since;         // when the job was last seen to move, or else the first look
  bool forked = false;      // the process has not called exec since its fork
  std::optional<int> rank;  // as its Python code has it, which its first environment may not
  std::optional<int>
      joined_as;    // the rank that it has passed to the call in which ranks meet, while it is in that call
  std::string gap;  // what could not be read, and why
  std::vector<ThreadLook> threads;
  std::vector<OpenFile> files;
  std::vector<OutsideHolder> outside;
  std::vector<EndedChild> ended_children;
  bool outside_searched = false;

  bool is_last() const { return reason == LookReason::asked || reason == LookReason::trace_end; }
  const ThreadLook* thread(Tid tid) const;
  const OpenFile* file(int number) const;
};

// Whether a thread did anything between two readings but wake up and go back to waiting, or go round one loop.
bool has_moved(const Reading& before, const Reading& after);

}  // namespace tracegpu
