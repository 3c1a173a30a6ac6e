#include "render/text/jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "render/text/incident/findings.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_failures = 4;
constexpr std::size_t most_names = 4;

std::string name_of(const Rank& rank) {
  if (rank.number) return fmt::format("rank {} on {}", *rank.number, rank.host);
  return rank.failure ? fmt::format("process {} on {}", rank.failure->pid, rank.host) : rank.host;
}

std::string names_of(const JobRanks& job, const std::vector<std::size_t>& which) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < which.size() && i < most_names; i++) names.push_back(name_of(job.ranks[which[i]]));
  if (which.size() > most_names) names.push_back(fmt::format("{} more", which.size() - most_names));
  const std::string last = std::move(names.back());
  names.pop_back();
  return names.empty() ? last : fmt::format("{} and {}", fmt::join(names, ", "), last);
}

std::string describe(const RankFailure& failure) {
  return fmt::format("{} in {} (pid {})", failure.how, failure.name, failure.pid);
}

}  // namespace

std::string title_of(const JobRanks& job) {
  const std::size_t ranks = std::ranges::count_if(job.ranks, [](const Rank& rank) { return rank.number.has_value(); });
  return fmt::format("{}: {} on {}", job.id.empty() ? "A job with no id" : "Job " + job.id,
                     ranks > 0 ? count_of(ranks, "rank") : "processes with no rank", count_of(job.hosts(), "host"));
}

std::string verdict_on(const JobRanks& job) {
  if (job.failed == 0) return "No failure was recorded.";
  const Rank& first = job.ranks[0];
  const Duration spread = job.ranks[job.failed - 1].failure->time - first.failure->time;
  const auto ended_alike = [&](const Rank& rank) { return rank.failure->how == first.failure->how; };
  if (job.failed > 1 && first.failure->finding && first.failure->finding->id == "killed" &&
      spread < std::chrono::milliseconds(50) &&
      std::all_of(job.ranks.begin(), job.ranks.begin() + static_cast<std::ptrdiff_t>(job.failed), ended_alike)) {
    return fmt::format("{} were ended together by {}, within {}.", count_of(job.failed, "rank"), first.failure->how,
                       format_duration(spread));
  }
  if (first.failure->left_early) {
    return fmt::format(
        "First to end: {}, with status 0. The ranks that still needed it then lost their connection to it.",
        name_of(first));
  }
  if (!first.failure->followed && job.may_lack_culprit()) {
    return fmt::format(
        "The recorded ranks may have failed only because of a rank that was not recorded. The first was {}, with {}.",
        name_of(first), describe(*first.failure));
  }
  if (first.failure->followed) {
    return fmt::format("The recorded ranks failed only because of a failure elsewhere. The first was {}, with {}.",
                       name_of(first), describe(*first.failure));
  }
  if (!job.too_close.empty()) {
    std::vector<std::size_t> tied{0};
    tied.insert(tied.end(), job.too_close.begin(), job.too_close.end());
    return fmt::format("The hosts' clocks cannot tell which failed first: {} failed within {}.", names_of(job, tied),
                       format_duration(job.ranks[tied.back()].failure->time - first.failure->time));
  }
  const bool partial = !job.unrecorded.empty() || job.missing() > 0;
  const std::string lead =
      job.failed == 1 || job.ranks[1].failure->time < first.failure->time
          ? ""
          : fmt::format(", {} before the next", format_duration(job.ranks[1].failure->time - first.failure->time));
  return fmt::format("{}: {}, with {}{}.", partial ? "First to fail of those recorded" : "First to fail",
                     name_of(first), describe(*first.failure), lead);
}

std::vector<std::string> notes_on(const JobRanks& job) {
  std::vector<std::string> notes;
  if (job.failed == 0) return notes;
  const auto any = [&](auto test) { return std::ranges::any_of(job.ranks, test); };
  if (job.failed > 1 && any([&](const Rank& rank) { return rank.recording != job.ranks[0].recording; })) {
    notes.push_back(
        fmt::format("This assumes that the hosts' clocks agree within {}, which the recordings cannot "
                    "show. --clock-error sets another bound.",
                    format_duration(job.clock_error)));
  }
  if (job.failed > 1 &&
      any([](const Rank& rank) { return rank.failure && rank.failure->is_plain_exit && !rank.failure->followed; }))
    notes.emplace_back("An exit is timed when the process ended. It may have met its error well before that.");
  if (!job.unrecorded.empty()) {
    notes.push_back(fmt::format("No recording covers {} at that moment, so an earlier failure is possible.",
                                names_of(job, job.unrecorded)));
  }
  if (job.missing() > 0)
    notes.push_back(fmt::format("These recordings lack {} of the job.", count_of(job.missing(), "rank")));
  if (any([](const Rank& rank) { return rank.lost_events; }))
    notes.emplace_back("Events were lost, and an earlier failure may be among them.");
  return notes;
}

std::vector<std::string> failures_of(const JobRanks& job, bool with_causes) {
  std::vector<std::string> lines;
  std::set<std::string> causes;
  for (std::size_t i = 0; i < job.failed; i++) {
    const RankFailure& failure = *job.ranks[i].failure;
    const Duration after = failure.time - job.ranks[0].failure->time;
    const std::string offset = i == 0 ? "0" : (after < Duration{} ? "-" : "+") + format_duration(after);
    lines.push_back(fmt::format("{:>9}  {}: {}{}", offset, name_of(job.ranks[i]), describe(failure),
                                !failure.finding ? ""
                                : with_causes && causes.insert(failure.finding->id).second
                                    ? ". " + cause_of(*failure.finding)
                                    : " [" + failure.finding->id + "]"));
  }
  return lines;
}

void write_verdicts(Page& page, const std::vector<JobRanks>& jobs) {
  for (const JobRanks& job : jobs) {
    page.gap();
    page.paragraph("", title_of(job) + ". " + verdict_on(job), job.failed > 0 ? Style::alarm : Style::plain);
  }
}

void write_order_of_failures(Page& page, const JobRanks& job) {
  // The incidents of one host list what followed them.
  if (job.failed > 1 && (page.shows_all() || job.hosts() > 1)) {
    page.gap();
    page.line("In order of failure", Style::heading);
    const std::vector<std::string> failures = failures_of(job, page.shows_all());
    const std::size_t shown = page.shows_all() ? failures.size() : std::min(failures.size(), most_failures);
    for (std::size_t i = 0; i < shown; i++) page.line("  " + failures[i]);
    if (shown < failures.size()) page.line(fmt::format("  ... and {} more", failures.size() - shown), Style::quiet);
  }
  for (const std::string& note : notes_on(job)) page.paragraph("", "Note: " + note, Style::quiet);
}

}  // namespace tracegpu
