// Numbers the processes of torch.multiprocessing.spawn, which passes each its rank only as an argument.
#pragma once

#include <map>
#include <set>

#include "timeline/events.h"

namespace tracegpu {

class SpawnedRanks {
 public:
  // Takes events in time order, and gives the event that is to follow this one, if any.
  std::optional<Event> observe(const Event& event);

 private:
  struct Spawned {
    Pid parent{};
    int rank = 0;
  };

  int next_rank_of(Pid parent);

  std::map<Pid, Spawned> spawned_;
  // These have been told of other nodes, so the order of their children is not that of the job's ranks.
  std::set<Pid> of_larger_jobs_;
};

}  // namespace tracegpu
