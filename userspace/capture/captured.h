// An event on its way from a source to the timeline.
#pragma once

#include <memory>

#include "timeline/events.h"
#include "timeline/raw_stack.h"

namespace tracegpu {

struct Captured {
  Event event;
  // The event's stack, if it has one. It gets its code map once the events before it are in order.
  std::shared_ptr<RawStack> stack;
  std::uint64_t device = 0;  // of a mapped file
};

}  // namespace tracegpu
