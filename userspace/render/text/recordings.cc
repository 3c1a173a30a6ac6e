#include "render/text/recordings.h"

#include <fmt/core.h>
#include "base/text.h"
#include "render/text/incident/collectives.h"
#include "render/text/jobs.h"
#include "render/text/report.h"
#include "render/text/time_shares.h"

namespace tracegpu {

std::vector<JobRanks> jobs_to_lead_with(const std::vector<Analysis>& analyses, Duration clock_error) {
  std::vector<JobRanks> jobs = jobs_in(analyses, clock_error);
  // The finding of a hang across hosts already says where each rank stands.
  if (std::ranges::any_of(analyses, &Analysis::shares_a_hang))
    std::erase_if(jobs, [](const JobRanks& job) { return job.failed == 1 && job.ranks[0].failure->is_hang; });
  const auto has_slow_rank = [](const Analysis& each) {
    return std::ranges::any_of(each.incidents, &Incident::is<Slow>);
  };
  if (std::ranges::any_of(analyses, has_slow_rank))
    std::erase_if(jobs, [](const JobRanks& job) { return job.failed == 0; });
  if (analyses.size() <= 1) {
    const bool begins_with_hang =
        !analyses.empty() && !analyses[0].incidents.empty() && analyses[0].incidents[0].is<Hang>();
    std::erase_if(jobs, [&](const JobRanks& job) {
      // The finding of a hang already says where each rank stands.
      return job.failed == 0 || (job.failed == 1 && begins_with_hang) ||
             std::ranges::count_if(job.ranks, [](const Rank& rank) { return rank.number.has_value(); }) < 2;
    });
  }
  return jobs;
}

void write_reports(Page& page, const std::vector<Analysis>& analyses, Duration clock_error) {
  constexpr std::size_t most_hosts = 3;
  const bool several = analyses.size() > 1;
  const std::vector<JobRanks> jobs = jobs_to_lead_with(analyses, clock_error);
  write_verdicts(page, jobs);
  // A host with a root comes first, and then one that only reflects it.
  std::multimap<std::pair<int, WallTime>, const Analysis*> by_failure;
  for (const Analysis& each : analyses) {
    const bool has_failed = !each.incidents.empty() && !each.shares_a_hang;
    const bool has_root =
        std::ranges::any_of(each.incidents, [](const Incident& incident) { return incident.root.value_or(true); });
    by_failure.emplace(has_failed
                           ? std::pair(has_root ? 0 : 1, wall_time(each.timeline->header(), each.incidents[0].time))
                           : std::pair(2, WallTime::max()),
                       &each);
  }
  // What the ranks of all the hosts show together is the whole answer for a job that is moving.
  const bool has_no_incident = several && by_failure.begin()->first.first == 2;
  const std::vector<JobTime> times = has_no_incident ? time_of_jobs(timelines_of(analyses)) : std::vector<JobTime>();
  const bool is_answered = !times.empty() && std::ranges::all_of(analyses, [](const Analysis& each) {
    return saw_whole_job(*each.timeline);
  });
  if (is_answered) {
    page.gap();
    page.line("No hang was found.");
    write_time_shares(page, times);
  }
  IncidentWriter writer;
  std::size_t shown = 0;
  for (const auto& [order, analysis] : by_failure) {
    if (is_answered && !page.shows_all()) break;
    // Where no host has a root, the first stands for all that failed.
    const int lead = by_failure.begin()->first.first;
    if (!page.shows_all() && shown > 0 && (order.first != lead || lead == 1 || shown == most_hosts)) break;
    shown++;
    page.gap();
    if (several && (page.shows_all() || analysis->incidents.empty()))
      page.line("Recorded on " + analysis->timeline->header().host, Style::heading);
    write_report(page, *analysis->timeline, analysis->incidents, &writer, analysis->shares_a_hang);
    if (analysis->truncated) page.line("Note: The recording ends before the trace did.", Style::quiet);
  }
  if (several) write_communicators_across(page, timelines_of(analyses), clock_error);
  for (const JobRanks& job : jobs) write_order_of_failures(page, job);
  if (shown == analyses.size()) return;
  page.gap();
  page.line(
      fmt::format("--all shows the {}{}.", shown > 0 ? "other " : "", count_of(analyses.size() - shown, "recording")),
      Style::quiet);
}

}  // namespace tracegpu
