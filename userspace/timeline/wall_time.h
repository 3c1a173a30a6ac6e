// The one clock that the recordings of several hosts have in common.
#pragma once

#include <algorithm>
#include <chrono>

#include "timeline/events.h"

namespace tracegpu {

using WallTime = std::chrono::sys_time<Duration>;

// By the header's anchor. It is never before 1970, and no difference of two overflows, whatever the file says.
inline WallTime wall_time(const Header& header, Time time) {
  constexpr Duration latest{(std::int64_t{1} << 62) - 1};
  const Duration anchor = std::clamp(Duration{header.wall_clock_ns}, Duration{}, latest);
  return WallTime{std::clamp(anchor + (time - header.started), Duration{}, latest)};
}

}  // namespace tracegpu
