// Two processes have joined as the same rank, so the others wait for a rank that is missing.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict duplicate_rank(const Case& it) {
  const Hang& hang = hang_of(it);
  const WaitGraph& graph = *hang.graph;
  const RankThreads* own = graph.rank_of(*hang.end().process);
  if (own == nullptr || !hang.end().collective) return std::nullopt;
  const auto ranks = graph.ranks_beside(*own);
  std::map<int, std::vector<const Waiter*>> joined;
  for (const RankThreads& rank : ranks) {
    const Waiter& waiter = graph.waiters[rank.waiter()];
    if (const auto as = waiter.look->joined_as ? waiter.look->joined_as : rank.rank) joined[*as].push_back(&waiter);
  }
  // More processes than the job has ranks may be two jobs that nothing tells apart.
  const auto is_sibling = [&](const RankThreads& rank) {
    const Waiter& main = graph.waiters[rank.main];
    return main.timeline == hang.end().timeline && main.process->parent == hang.end().process->parent &&
           main.look->joined_as;
  };
  // mp.spawn gives no world size, but the processes that it starts are one job.
  const int size = hang.end().process->program.placing.world_size.value_or(
      std::ranges::all_of(ranks, is_sibling) ? static_cast<int>(ranks.size()) : 0);
  if (std::ssize(ranks) > size) return std::nullopt;
  std::vector<int> twice, nobody;
  std::vector<Evidence> evidence;
  for (const auto& [rank, waiters] : joined) {
    if (waiters.size() < 2) continue;
    twice.push_back(rank);
    std::vector<std::string> names;
    for (const Waiter* waiter : waiters) {
      const int given = waiter->process->program.rank.value_or(rank);
      names.push_back(fmt::format("{} on {}{}", process_name(*waiter->process), waiter->timeline->header().host,
                                  given != rank ? fmt::format(", which its launcher made rank {}", given) : ""));
    }
    if (evidence.size() < 3) evidence.emplace_back(fmt::format("Rank {} is claimed by {}.", rank, listed(names, 2)));
  }
  if (twice.empty()) return std::nullopt;
  for (int rank = 0; rank < size && std::ssize(ranks) == size; rank++) {
    if (!joined.contains(rank)) nobody.push_back(rank);
  }
  const auto named = [](const std::vector<int>& all) { return (all.size() > 1 ? "ranks " : "rank ") + ranges_of(all); };
  Finding finding = finding_on_chain(
      it, "duplicate-rank",
      fmt::format("more than one process has joined as {}{}", named(twice),
                  nobody.empty() ? "" : ", and none as " + named(nobody)),
      "give each process its own rank in the whole job. LOCAL_RANK starts again at 0 on every host, so pass RANK.");
  finding.evidence.insert(finding.evidence.begin(), evidence.begin(), evidence.end());
  finding.confidence = Confidence::likely;
  finding.explains = {"rank-not-seen", "collective-mismatch"};
  return finding;
}

}  // namespace tracegpu::rules
