// Which rank the others wait for. The one that holds them up is the one that waits least.
#pragma once

#include <set>
#include "incidents/time/shares.h"

namespace tracegpu {

struct Straggler {
  // A rank with a bad link or a slow GPU waits as long as the others do, so only its counts give it away.
  enum class Sign { waits_least, retransmits, gpu_clock };

  std::size_t rank = 0;  // a place in its job
  Sign sign = Sign::waits_least;
  double delay = 0;   // the share of the time for which it holds up the others; for a link, the most that it can be
  bool lasts = true;  // all through the profile, and not once, as a checkpoint does
};

std::optional<Straggler> find_straggler(const JobTime& job);
// Then only the rank whose queue of batches ran dry first waits for its loader, and speeding it up would gain nothing.
bool loaders_set_the_pace(const JobTime& job);

// Of the connections that a rank is at either end of.
struct Retransmits {
  std::uint64_t segments = 0;
  std::uint64_t again = 0;
  std::set<const RankTime*> peers;  // whose connections with it lose segments

  double share() const { return segments == 0 ? 0 : static_cast<double>(again) / static_cast<double>(segments); }
};
// Those, and then all the others.
std::pair<Retransmits, Retransmits> retransmits_around(const JobTime& job, const RankTime& rank);

// Ranks that keep most of the others waiting by turns.
struct Turns {
  double share = 0;       // of the time
  std::size_t ranks = 0;  // that were late
  std::vector<Spot> late;
};
std::optional<Turns> find_turns(const JobTime& job);

}  // namespace tracegpu
