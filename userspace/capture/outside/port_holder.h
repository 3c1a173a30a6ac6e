// Who has the port that a process could not bind.
#pragma once

#include "timeline/outside.h"

namespace tracegpu {

// Part of the collector. A search reads much of /proc, and programs probe ports in loops, so searches are on a budget.
class PortHolders {
 public:
  void observe(Pid pid, OutsideCall& call);

 private:
  Time next_search_;
};

}  // namespace tracegpu
