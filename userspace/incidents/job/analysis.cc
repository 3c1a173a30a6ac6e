#include "incidents/job/analysis.h"

#include "incidents/endings/complaint.h"
#include "incidents/endings/links.h"
#include "incidents/endings/signal_chain.h"
#include "incidents/waits/hangs.h"

namespace tracegpu {
namespace {

// A launcher or a scheduler ends the ranks of a host when it hears that those of another have failed.
bool was_ended_by_launcher(const Timeline& timeline, const Incident& incident) {
  const Actor* killer = incident.is<Kill>() ? killer_of(incident) : nullptr;
  if (killer != nullptr && is_known_as(Role::scheduler, killer->name)) return true;
  return killer != nullptr && killer->pid == incident.process->parent &&
         timeline.parent_of(*incident.process) != nullptr &&
         trace_back(timeline, *incident.process, *incident.sent()).size() == 1;
}

void mark_roots(const JobRanks& job, std::vector<Analysis>& analyses) {
  const bool is_partial = job.missing() > 0 || !job.unrecorded.empty();
  const Rank* leaver = job.failed > 0 && job.ranks[0].failure->left_early ? job.ranks.data() : nullptr;
  const Incident* first = nullptr;
  const Timeline* home = nullptr;
  for (const Rank& rank : std::span(job.ranks).first(job.failed)) {
    const RankFailure& failure = *rank.failure;
    const Timeline& timeline = *analyses[rank.recording].timeline;
    auto& incidents = analyses[rank.recording].incidents;
    const auto incident = std::ranges::find_if(incidents, [&](const Incident& each) {
      return each.process->pid() == failure.pid && wall_time(timeline.header(), each.time) == failure.time;
    });
    if (!failure.is_incident || incident == incidents.end() || !rank.number) continue;
    const bool by_launcher = was_ended_by_launcher(timeline, *incident);
    if (first != nullptr) {
      // One act, such as a cancellation, strikes every host, and one bug may strike every rank.
      const bool is_alike = &timeline != home && incident->how_it_failed() == first->how_it_failed();
      incident->root = !failure.may_follow && !by_launcher && !is_alike;
      continue;
    }
    std::tie(first, home) = std::pair(&*incident, &timeline);
    incident->awaits_culprit = job.missing() > 0 && (failure.may_follow || by_launcher);
    if (leaver != nullptr) {
      incident->left_early = {leaver->number.value_or(0), leaver->host, leaver->failure->pid,
                              failure.time - leaver->failure->time};
    } else if (is_partial && failure.lost_peer) {
      incident->root = false;
    } else if (is_partial && (failure.may_follow || by_launcher)) {
      incident->root.reset();
    }
  }
}

}  // namespace

std::vector<const Timeline*> timelines_of(const std::vector<Analysis>& analyses) {
  std::vector<const Timeline*> timelines(analyses.size());
  std::ranges::transform(analyses, timelines.begin(), &Analysis::timeline);
  return timelines;
}

std::vector<JobRanks> jobs_in(const std::vector<Analysis>& analyses, Duration clock_error) {
  std::vector<Rank> ranks;
  for (std::size_t i = 0; i < analyses.size(); i++)
    std::ranges::move(ranks_of(*analyses[i].timeline, analyses[i].incidents, i), std::back_inserter(ranks));
  return group_into_jobs(ranks, clock_error);
}

void join_hosts(std::vector<Analysis>& analyses, Duration clock_error) {
  const auto hosts = std::make_shared<const std::vector<const Timeline*>>(timelines_of(analyses));
  if (analyses.size() > 1) {
    join_hangs(analyses);
    std::vector<std::vector<Incident>*> lists;
    for (Analysis& analysis : analyses) lists.push_back(&analysis.incidents);
    find_slow_ranks(*hosts, lists);
  }
  for (Analysis& analysis : analyses) {
    for (Incident& incident : analysis.incidents) {
      incident.hosts = hosts;
      incident.root = true;
      incident.left_early.reset();
      incident.awaits_culprit = false;
    }
  }
  for (const JobRanks& job : jobs_in(analyses, clock_error)) mark_roots(job, analyses);
}

}  // namespace tracegpu
