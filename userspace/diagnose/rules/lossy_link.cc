// The connections of one rank lose segments, and those between the others do not.
//
// [retransmits] TCP retransmits 1% or more of the segments on the slow rank's connections, and not on the others'.
#include "diagnose/rule_list.h"
#include "diagnose/slow_evidence.h"

namespace tracegpu::rules {

Verdict lossy_link(const Case& it) {
  const Slow& slow = slow_of(it);
  if (slow.straggler.sign != Straggler::Sign::retransmits) return std::nullopt;
  const auto [own, others] = retransmits_around(*slow.job, slow.rank());
  Finding finding = finding_on_slow_rank(
      slow, "retransmits", fmt::format("TCP retransmits {:.1f}% of the segments on its connections", 100 * own.share()),
      "check the counters of drops and errors on its network interface (ip -s link, ethtool -S) and on its switch "
      "port.",
      own.peers.size() > 1 ? Confidence::likely : Confidence::possible);
  finding.evidence.emplace_back(fmt::format("That is {} of {} segments, against {} of {} between the other ranks.",
                                            own.again, own.segments, others.again, others.segments));
  if (own.peers.size() == 1) {
    finding.evidence.emplace_back(
        fmt::format("It affects only its connection with {}, so the fault may be at either end.",
                    name_of(*slow.job, **own.peers.begin())));
  } else {
    finding.evidence.emplace_back(fmt::format("It affects its connections with {} ranks.", own.peers.size()));
  }
  return finding;
}

}  // namespace tracegpu::rules
