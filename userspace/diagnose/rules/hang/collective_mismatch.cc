// Every rank waits in a collective, but not in the same one.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict collective_mismatch(const Case& it) {
  const Hang& hang = hang_of(it);
  if (!ends_at(hang, Obstacle::mismatch) || hang.chain.steps.size() < 2) return std::nullopt;
  const WaitGraph& graph = *hang.graph;
  const std::size_t before = hang.chain.steps.size() - 2;
  const std::vector<std::size_t> odd = graph.company_of(hang.origin());
  const std::vector<std::size_t> rest = graph.company_of(hang.chain.steps[before]);
  const Waiter &end = hang.end(), &other = hang.step(before);
  const bool differs = end.operation() != other.operation() || end.queued || other.queued;
  Finding finding = finding_on_chain(
      it, "collective-mismatch",
      fmt::format("the ranks are out of step: {}, while {}{}", who_does_what(graph, odd), who_does_what(graph, rest),
                  differs ? "" : " at another place"),
      "make every rank call the same collectives in the same order. Look for a branch on the rank or on its data, and "
      "for uneven numbers of batches.");
  // Ranks may rightly reach one collective from two places, and a send rightly differs from its receive.
  if (!differs || is_known_as(Role::sends_or_receives, other.operation()) ||
      is_known_as(Role::sends_or_receives, end.operation()))
    finding.confidence = Confidence::possible;
  if (odd.size() >= rest.size())
    finding.evidence.emplace_back(
        "As many ranks are on one side as on the other, so nothing says which side went wrong.");
  return finding;
}

}  // namespace tracegpu::rules
