// One thread in the graph of waits.
#pragma once

#include "incidents/waits/doing.h"

namespace tracegpu {

enum class Motion {
  unknown,  // there was only one look
  moves,
  still,  // it has not been on a CPU
  polls,  // it wakes, and goes back to waiting with nothing changed
  spins,  // it keeps a CPU busy, with nothing changed
  stays,  // its variables change, but it stays in one function, with no input or output
};

// How well it is known who could end a wait.
enum class Link {
  guessed,   // the thing that it waits on has no owner, so these are only the threads that could reach it
  probable,  // they hold the other end, or the lock, but so might someone who is not seen
  proven,    // the lock or the call names this one thread
};

// What is in a thread's way, apart from other threads of the job. A later one makes the better end for a chain.
enum class Obstacle {
  none,
  idle,     // it waits for work, for a client or for input
  works,    // nothing: it is only slow
  unknown,  // the wait is not understood, or nobody is known who could end it
  stays,    // in one function, while the other ranks wait
  missing_rank,
  idle_workers,
  own_descriptor,  // nobody but its own process holds the other end
  polls,
  sleeps,
  spins,
  unheld_lock,  // a lock between processes that no living thread is seen to hold
  outsider,     // a process outside the job
  gpu,
  peer,
  fifo,
  leaked_descriptor,
  mismatch,
  kernel,
  stopped,
  holder_ended,
  lost_in_fork,
};

// Nothing says what the thread needs.
inline bool is_vague(Obstacle obstacle) { return obstacle <= Obstacle::unknown; }
// The thread may only be passing time, until something that is not seen happens.
inline bool may_be_pastime(Obstacle obstacle) { return obstacle <= Obstacle::spins; }
// The wait is a fault, whatever else the job is doing.
inline bool is_conclusive(Obstacle obstacle) { return obstacle >= Obstacle::leaked_descriptor; }

// Points into a timeline.
struct Waiter {
  const Timeline* timeline = nullptr;
  const Process* process = nullptr;
  const Look* look = nullptr;
  const ThreadLook* thread = nullptr;
  const Stack* stack = nullptr;  // never null, but it may have no frames
  Motion motion = Motion::unknown;

  Doing doing;
  std::optional<Doing> beneath;  // the wait for a peer that its collective comes down to
  std::optional<Collective> collective;
  std::optional<QueuedCall> queued;
  bool on_gpu = false;  // it waits for the GPU

  // These are places in the graph's list of waiters.
  std::vector<std::size_t> on;      // the threads that could end its wait
  std::optional<std::size_t> next;  // the one of them that is plainly expected to
  bool needs_all = false;           // of them, and not just any one
  Link link = Link::guessed;

  Obstacle obstacle = Obstacle::none;
  std::vector<Remark> remarks;

  bool is_main() const { return thread->tid == leader_of(process->pid()); }
  const Wait& wait() const { return thread->wait; }
  bool awaits_ranks() const { return collective || on_gpu; }
  // Empty if it is in no collective, or in one that is not known.
  std::string_view operation() const { return collective ? std::string_view(collective->name) : std::string_view(); }
  // Makes it wait for nobody.
  void unlink(Obstacle instead) {
    on.clear();
    next.reset();
    obstacle = instead;
  }
};

}  // namespace tracegpu
