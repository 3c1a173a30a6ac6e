// The ways in which one failure can be due to another. Each is a test of two failures, and knows of no others.
#pragma once

#include "incidents/incident.h"

namespace tracegpu {

// When its process ended, or else when it failed.
Time end_of(const Incident& failure);

// Who killed it. A dying process kills with no system call: through PR_SET_PDEATHSIG, or as a container's init.
const Actor* killer_of(const Incident& failure);

// Whether it is an incident even if nothing follows from it.
bool stands_alone(const Timeline& timeline, const Incident& failure);

// For two failures of one process: whether the later is only how the earlier played out.
bool plays_out(const Incident& later, const Incident& earlier);

// For a failure of a process and the last of its child: whether it raised the child's signal on itself.
bool repeats_signal(const Incident& failure, const Incident& child);
// The same: whether it exited because the child had failed, as a shell or any other wrapper does.
bool passes_status_on(const Timeline& timeline, const Incident& failure, const Incident& child);

// How surely an exception with these `words` is about the failure of a descendant: from 0, not at all, to 3, by name.
int tells_of(const Timeline& timeline, const Incident& exception, std::string_view words, const Incident& descendant);

// Whether whoever killed this process answers for the one that failed first. `followers` have failed with that one.
bool is_cleanup(const Timeline& timeline, const Incident& failure, const Incident& first,
                const std::vector<const Process*>& followers);

// Whether one act killed both: an eviction, a time limit, a closed terminal, or one shortage of memory.
bool killed_together(const Timeline& timeline, const Incident& one, const Incident& other);

// Whether two ranks raised the same exception in the same place.
bool raised_alike(const Incident& one, const Incident& other);

}  // namespace tracegpu
