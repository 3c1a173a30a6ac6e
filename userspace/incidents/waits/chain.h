// Whether a job is hung, and the chain of waits that says why.
#pragma once

#include "incidents/waits/lost_worker.h"

namespace tracegpu {

struct Chain {
  std::vector<std::size_t> steps;         // places in the graph; each waits for the next
  std::optional<std::size_t> cycle_from;  // the step that the last one waits for
  Link weakest = Link::proven;            // of the links in the cycle, or with no cycle of them all
  std::optional<LostWorker> lost_worker;

  std::size_t end() const { return steps.back(); }
};

// None if the job is getting on, however slowly, or is only idle. With `timed_out`, it is known that ranks waited too
// long for a collective, so the chain may also end at a rank that was working.
std::optional<Chain> find_chain(const WaitGraph& graph, bool timed_out = false);

}  // namespace tracegpu
