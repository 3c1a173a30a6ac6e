// Where a rank's time went, in words. The rules and the reports share these.
#pragma once

#include "incidents/time/stragglers.h"

namespace tracegpu {

// "68%".
std::string percent(double share);
// "rank 5", or "rank 5 on node2" in a job of several hosts.
std::string name_of(const JobTime& job, const RankTime& rank);
// "ranks 0, 2", "the other 63 ranks".
std::string others_of(const JobTime& job, const RankTime& rank);
// To head a column: "loader".
std::string_view label_of(Use use);
// To follow a share of the time: "waiting for its data loader".
std::string_view words_for(Use use);
// "fetch (data.py:9), under load (data.py:20)". Empty if it is in no code that has a name.
std::string place_of(const Habit& habit);
// "waiting for 10.0.3.7:9000, in fetch (data.py:9)".
std::string describe(const Habit& habit);
// What the threads that these ranks waited for were doing, during this use. Empty if none is known.
std::string sentence_on_awaited(std::span<const RankTime> ranks, Use use);
// The answer for a job in which no rank lastingly holds up the rest.
std::vector<std::string> sentences_on_balanced(const JobTime& job);

}  // namespace tracegpu
