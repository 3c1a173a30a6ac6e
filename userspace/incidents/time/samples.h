// What each sample of a process's main thread was spent on, from its type of wait and the chain that leads on from it.
#pragma once

#include "timeline/profile.h"
#include "timeline/timeline.h"
#include "timeline/wall_time.h"

namespace tracegpu {

enum class Use {
  ranks,  // it waits in a collective
  gpu,
  runs,
  cpu,  // it is ready to run. Only the scheduler's counts show this, and no sample does
  collector,
  gil,
  loader,
  storage,
  paging,
  peer,     // it waits on a network connection
  threads,  // it waits for another thread or process
  sleeps,
  unknown,  // the sample has no stack
};
inline constexpr std::array<std::string_view, 13> use_names{"ranks",   "gpu",    "running", "cpu-wait", "collector",
                                                            "gil",     "loader", "storage", "paging",   "network",
                                                            "threads", "asleep", "unknown"};

constexpr std::string_view use_name(Use use) { return use_names[static_cast<std::size_t>(use)]; }

// One thread at one sample. It points into a timeline.
struct Spot {
  Use use = Use::unknown;
  const Process* process = nullptr;
  const SampledState* state = nullptr;
  const Frame* site = nullptr;  // in the user's code, if it is in any
  const Stack* stack = nullptr;
};

struct UseSample {
  WallTime time;
  Spot own;
  Spot end;  // of the chain of threads that it was waiting for; it has no process if there is none
};

// For each process that has a profile, in time order.
std::map<const Process*, std::vector<UseSample>> samples_in(const Timeline& timeline);

}  // namespace tracegpu
