// Finds the hangs in a timeline, and the failures that were only their end.
#pragma once

#include "incidents/job/analysis.h"

namespace tracegpu {

// Takes the other incidents, in time order, and keeps that order. Those that a hang led to become its consequences.
void add_hangs(const Timeline& timeline, std::vector<Incident>& incidents);

// Follows the waits of a job from host to host. If that finds a chain, its hang takes the place of those that each host
// had found alone, in the recording where the chain ends.
void join_hangs(std::vector<Analysis>& analyses);

}  // namespace tracegpu
