// A worker that ended, and whose work somebody on a chain of waits still waits for.
#pragma once

#include "incidents/waits/graph.h"

namespace tracegpu {

struct LostWorker {
  std::string name;
  Pid pid{};
  std::optional<int> wait_status;  // none if only its replacement, which this then names, shows that there was one
  std::optional<Time> ended;
};

std::optional<LostWorker> find_lost_worker(const WaitGraph& graph, std::span<const std::size_t> steps);

}  // namespace tracegpu
