// Every rank that was looked at waits in the same collective, so what holds them up is elsewhere.
//
// [rank-not-seen] Every rank that was examined waits in the same collective. Take snapshots on the other hosts too.
// [rank-ended] The ranks wait for one that has already ended.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/job/ranks.h"
#include "timeline/signals.h"

namespace tracegpu::rules {
namespace {

std::vector<const Process*> ranks_that_ended(const Case& it, const Hang& hang) {
  std::vector<const Process*> ended;
  for (const auto& [key, process] : it.timeline.processes()) {
    if (process.exit && process.exit->time < hang.end().look->time &&
        job_of(process.program) == job_of(it.process.program) && process.program.rank &&
        leads_rank(it.timeline, process) &&
        std::ranges::count(hang.graph->ranks, process.program.rank, &RankThreads::rank) == 0)
      ended.push_back(&process);
  }
  return ended;
}

Finding finding_on_ended(const Case& it, const std::string& waits, const Process& ended) {
  const Exit exit = ended.exit.value_or(Exit{});
  const int rank = ended.program.rank.value_or(0);
  Finding finding = finding_on_chain(
      it, "rank-ended", fmt::format("{}, but rank {} has already ended ({})", waits, rank, describe_exit(exit)),
      "find out why that rank left early. Look for an early return, and for uneven numbers of batches.");
  finding.evidence.emplace_back(Citation{ended.pid(), leader_of(ended.pid()), exit.time},
                                fmt::format("Rank {} ended {} before the hang was seen.", rank,
                                            format_duration(hang_of(it).end().look->time - exit.time)));
  return finding;
}

}  // namespace

Verdict rank_not_seen(const Case& it) {
  const Hang& hang = hang_of(it);
  if (!ends_at(hang, Obstacle::missing_rank)) return std::nullopt;
  const WaitGraph& graph = *hang.graph;
  const std::string waits = who_does_what(graph, graph.company_of(hang.origin()));
  if (const auto ended = ranks_that_ended(it, hang); !ended.empty()) return finding_on_ended(it, waits, *ended.front());

  const RankThreads* member = graph.rank_of(hang.origin());
  const auto missing = member != nullptr ? graph.ranks_missing_beside(*member) : std::nullopt;
  std::string summary = waits + ", and none of the ranks that were examined is holding it up";
  std::string advice =
      "take a snapshot on each other host of the job, and give all the recordings to trace-gpu report. If this is the "
      "whole job, check that every rank was started, and that all were given the same world size and address.";
  if (is_known_as(Role::tears_down, hang.end().operation()) && missing && missing->empty()) {
    summary = waits + ", though every rank of the job is there";
    advice =
        "free every CUDA graph that has captured a collective, and wait for all collectives to finish, before the "
        "group is destroyed. From 2.26, NCCL waits for ever while a graph holds its communicator.";
  } else if (missing && missing->empty()) {
    summary = waits + ", though every rank of the job is there";
    advice =
        "check that the ranks use the same group and sizes, and the network between them: GLOO_SOCKET_IFNAME or "
        "NCCL_SOCKET_IFNAME may name the wrong interface.";
  } else if (missing) {
    summary = fmt::format("{}, and {} {} of a world size of {} {} missing from the processes that were examined", waits,
                          missing->size() > 1 ? "ranks" : "rank", ranges_of(*missing),
                          graph.waiters[member->main].process->program.placing.world_size.value_or(0),
                          missing->size() > 1 ? "are" : "is");
  }
  Finding finding = finding_on_chain(it, "rank-not-seen", summary, advice);
  finding.confidence = Confidence::likely;
  finding.symptom = true;
  return finding;
}

}  // namespace tracegpu::rules
