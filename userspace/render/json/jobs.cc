#include "render/json/jobs.h"

#include "render/text/jobs.h"

namespace tracegpu {
namespace {

Json to_json(const std::optional<RankFailure>& failure) {
  if (!failure) return {};
  return {{"time", seconds(failure->time.time_since_epoch())},
          {"pid", failure->pid},
          {"comm", failure->name},
          {"how", failure->how},
          {"incident", failure->is_incident},
          {"followed", failure->followed},
          {"finding", failure->finding ? Json(failure->finding->id) : Json()}};
}

Json to_json(const Rank& rank) {
  return {{"rank", or_null(rank.number)},
          {"host", rank.host},
          {"recording", rank.recording},
          {"failure", to_json(rank.failure)}};
}

Json to_json(const JobRanks& job) {
  const auto rank_at = [&](std::size_t index) { return to_json(job.ranks[index]); };
  std::vector<std::size_t> tied = job.too_close;
  if (!tied.empty()) tied.insert(tied.begin(), 0);
  return {{"job_id", or_null(job.id)},
          {"clock_error_s", seconds(job.clock_error)},
          {"first_failure",
           job.failed > 0 && tied.empty() && !(job.may_lack_culprit() && job.missing() > 0) ? rank_at(0) : Json()},
          {"too_close_to_tell", array_of(tied, rank_at)},
          {"unrecorded", array_of(job.unrecorded, rank_at)},
          {"missing_ranks", job.missing()},
          {"notes", notes_on(job)},
          {"ranks", array_of(job.ranks, [](const Rank& rank) { return to_json(rank); })}};
}

}  // namespace

Json jobs_json(const std::vector<JobRanks>& jobs) {
  return array_of(jobs, [](const JobRanks& job) { return to_json(job); });
}

}  // namespace tracegpu
