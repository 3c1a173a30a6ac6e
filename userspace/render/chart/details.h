// The details that marks carry: stacks, the states of threads, and the facts of an incident.
#pragma once

#include "incidents/incident_view.h"
#include "render/chart/lanes.h"
#include "render/text/page.h"

namespace tracegpu {

std::vector<std::string> lines_of(const Page& page);

// Adds it folded and whole, unless it is null. With `in_cuda_call`, the folded one starts at that call.
void add_stack(std::vector<Detail>& details, const Stack* stack, bool in_cuda_call = false);
void add_state(std::vector<Detail>& details, const Process& process, const ThreadView& view, Time time);
// An instant on the thread's lane. `moment` says why it was looked at.
Mark state_mark(const ChartLanes& lanes, const Process& process, const ThreadView& view, Time time, std::string moment);

// What the text report says under the findings, apart from stacks and tables. Each is a list of lines, and none is cut.
std::vector<Detail> facts_of(const IncidentView& view);

}  // namespace tracegpu
