// How long the collector sleeps between two looks at the rings.
#pragma once

#include "capture/captured.h"

namespace tracegpu {

// A record is stamped before it is written, so events are held this long for older ones to arrive.
inline constexpr Duration reorder_delay = std::chrono::milliseconds(4);

// Waking is most of what the collector costs beside a steady job. So it looks often only while there is a race to win:
// to reach a program's files as it starts, or to read a CUDA ring. A failure or a filling ring wakes it in any case.
class Pace {
 public:
  void note(const std::vector<Event>& released, Time now);
  Duration interval(const std::vector<Captured>& pending, Time now) const;

 private:
  Time last_event_;
  Time last_urgent_;
};

}  // namespace tracegpu
