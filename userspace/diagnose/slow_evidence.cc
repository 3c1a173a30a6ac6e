#include "diagnose/slow_evidence.h"

#include "phrases/threads.h"

namespace tracegpu {

Finding finding_on_slow_rank(const Slow& slow, std::string id, const std::string& reason, std::string advice,
                             Confidence confidence) {
  const JobTime& job = *slow.job;
  const RankTime& rank = slow.rank();
  const bool is_measured = slow.straggler.sign == Straggler::Sign::waits_least;
  Finding finding{
      .id = std::move(id),
      .confidence = confidence,
      .summary = fmt::format("{} holds up {} for {}{} of the time: {}", name_of(job, rank), others_of(job, rank),
                             is_measured ? "" : "up to ", percent(slow.straggler.delay), reason),
      .advice = std::move(advice),
      .outranks_symptoms = true};
  // The job is still running, so nothing is to start it again.
  if (!is_measured) finding.action = Action::unknown;
  if (!is_measured) return finding;
  const Use use = slow.main_use();
  const bool on_gpu = job.median_share(&rank, Use::gpu) > job.median_share(&rank, Use::ranks);
  finding.evidence.emplace_back(fmt::format(
      "It spends {} of its time {}, against {} for the others. It waits for {} for {} of its time, against {} for the "
      "others.",
      percent(rank.share(use)), words_for(use), percent(job.median_share(&rank, use)),
      on_gpu ? "the GPU" : "other ranks", percent(rank.waiting()), percent(rank.waiting() + slow.straggler.delay)));
  std::vector<std::string> alike;
  for (const RankTime& other : job.ranks) {
    if (&other != &rank && other.waiting() < rank.waiting() + slow.straggler.delay / 3)
      alike.push_back(name_of(job, other));
  }
  if (!alike.empty())
    finding.evidence.emplace_back(
        fmt::format("{} {} nearly as late.", capitalized(listed(alike, 4)), alike.size() == 1 ? "is" : "are"));
  if (rank.waiting() == 0 && !rank.communicates) {
    finding.confidence = Confidence::possible;
    finding.evidence.emplace_back("It was never seen in a collective, so it may not be what the others wait for.");
  } else if (job.unseen > 0 && rank.waiting() > 0.2) {
    finding.confidence = Confidence::possible;
    finding.evidence.emplace_back(
        fmt::format("It waits too, and {} of the job went unsampled, so a slower one may be on another host.",
                    count_of(job.unseen, "rank")));
  }
  return finding;
}

}  // namespace tracegpu
