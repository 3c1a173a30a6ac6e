#include "render/text/recordings.h"

#include "render/text/incident/collectives.h"
#include "render/text/jobs.h"
#include "render/text/report.h"

namespace tracegpu {

std::vector<JobRanks> jobs_to_lead_with(const std::vector<Analysis>& analyses, Duration clock_error) {
  std::vector<JobRanks> jobs = jobs_in(analyses, clock_error);
  // The finding of a hang across hosts already says where each rank stands.
  if (std::ranges::any_of(analyses, &Analysis::shares_a_hang))
    std::erase_if(jobs, [](const JobRanks& job) { return job.failed == 1 && job.ranks[0].failure->is_hang; });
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
  const bool several = analyses.size() > 1;
  write_jobs(page, jobs_to_lead_with(analyses, clock_error));
  if (several) write_communicators_across(page, timelines_of(analyses), clock_error);
  std::multimap<WallTime, const Analysis*> by_failure;
  for (const Analysis& each : analyses) {
    by_failure.emplace(each.incidents.empty() || each.shares_a_hang
                           ? WallTime::max()
                           : wall_time(each.timeline->header(), each.incidents[0].time),
                       &each);
  }
  IncidentWriter writer;
  for (const auto& [time, analysis] : by_failure) {
    page.gap();
    if (several) page.line("Recorded on " + analysis->timeline->header().host, Style::heading);
    write_report(page, *analysis->timeline, analysis->incidents, &writer, analysis->shares_a_hang);
    if (analysis->truncated) page.line("Note: The recording ends before the trace did.", Style::quiet);
  }
}

}  // namespace tracegpu
