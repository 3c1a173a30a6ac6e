// What a thread is doing, as facts. phrases/waits.h puts them into words.
#pragma once

#include "timeline/timeline.h"

namespace tracegpu {

enum class Activity {
  // It waits for nobody in particular.
  runs,
  stays,
  spins,
  polls,
  retries,
  sleeps,
  signal,
  system_call,
  page,
  path,
  stopped,
  frozen,
  // It waits for children or workers.
  child,
  watches_children,
  pool_result,
  loader,
  loader_workers,
  workers,
  // It waits for a lock.
  gil,
  mutex,
  rwlock,
  readers,
  import_lock,
  stream_lock,
  python_lock,
  process_lock,
  process_semaphore,
  libc_lock,
  static_variable,
  once,
  // It waits for another thread.
  join,
  awaits_threads,
  future,
  queue_put,
  queue_join,
  queue_get,
  event,
  semaphore,
  condition,
  thread,
  library_threads,
  // It waits on a descriptor or a file.
  connection,
  channel,
  tcp,
  process,
  terminal,
  file,
  debugger,
  event_loop,
  descriptors,
  file_lock,
  polls_lock,
  polls_file,
  // It waits for other ranks or for the GPU.
  collective,
  gpu,
};

// What is known of who has the lock, the work or the other end.
enum class Holding {
  unknown,
  known,
  outsider,
  outside_unseen,  // no process of the job has it
  own_only,
  own_unchecked,  // its own process has it, and the rest of the host was not searched
  gone,           // the holder that it names is not in its process
};

// What makes a wait worse than it looks.
enum class Twist { none, blocks_loop, starves_pool, keeps_gil, in_signal_handler };

struct Doing {
  Activity activity = Activity::runs;
  std::string object;  // a variable, a path, a library or a call; often empty
  Holding holding = Holding::unknown;
  std::vector<std::size_t> holders;  // places in the graph
  const OutsideHolder* outsider = nullptr;
  const OpenFile* file = nullptr;
  bool to_write = false;
  Twist twist = Twist::none;
  const Frame* frame = nullptr;  // the initializer, or what a signal handler has interrupted
};

// A further fact about a wait, which is told where a chain ends at it.
struct Remark {
  enum Kind {
    fifo_unopened,
    held_at_fork,
    held_in_parent,
    names_holder,
    records_no_holder,
    stays_locked,
    pool_in_parent,
    inherited_end,
    inherited_lock,
    holder_not_in_job,
    file_unowned,
    file_open,
    silent_peer,
    unsent,
    not_accepted,
    breakpoint,
    calls_differ,
    has_not_called,
    own_work,
  };

  Kind kind{};
  std::vector<std::size_t> who;  // places in the graph
  // A process, or one of its threads, that is not in the graph.
  std::string name;
  Pid pid{};
  Tid tid{};
};

struct Collective {
  std::string name;  // empty if the stack shows only that it waits for one
  bool of_gradients = false;
};

// The call of NCCL's that a rank's GPU cannot get past.
struct QueuedCall {
  std::string operation;
  std::uint64_t number = 0;
  const NcclCall* differing = nullptr;  // if other ranks have made another call in its place
};

}  // namespace tracegpu
