// What the rules on hangs share: the chain of waits, told as evidence.
#pragma once

#include "diagnose/rule.h"
#include "phrases/waits.h"

namespace tracegpu {

inline const Hang& hang_of(const Case& it) { return std::get<Hang>(it.incident.what); }

// Whether the chain ends at this obstacle, and not in a cycle.
bool ends_at(const Hang& hang, Obstacle obstacle);

// "rank 1 holds up the other 7: ", or nothing if no rank waits for another.
std::string who_holds_up(const Hang& hang);
// That, and what the end of the chain is doing.
std::string end_of_chain(const Hang& hang);

// "was killed by SIGKILL", "exited with status 3".
std::string how_it_ended(const LostWorker& worker);

// A finding whose evidence walks the chain. It is `likely`, or `possible` where a link of the chain is a guess.
Finding finding_on_chain(const Case& it, std::string id, std::string summary, std::string advice);

// A sentence about a thread: who it is, what it is doing and where.
Evidence evidence_on(const Case& it, const std::vector<std::size_t>& alike, std::size_t depth = 2);

}  // namespace tracegpu
