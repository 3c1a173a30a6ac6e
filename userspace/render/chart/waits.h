// What living threads were seen to do: each wait as a span of its own length, and the chain of waits of a hang.
#pragma once

#include "render/chart/lanes.h"

namespace tracegpu {

std::string wait_anchor(std::size_t recording, const Waiter& waiter);

// This recording's threads in each of the hangs, and those that outlived the trace. Each look is drawn once. A wait
// that is older than `start` is drawn from there.
void draw_waits(ChartLanes& lanes, const Timeline& timeline, const std::vector<const Hang*>& hangs, Time start);
// The arrows from each step of the chain to the next. `anchor` is the incident's.
void draw_chain(ChartLanes& lanes, const Timeline& timeline, const Hang& hang, const std::string& anchor);

}  // namespace tracegpu
