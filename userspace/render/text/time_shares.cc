#include "render/text/time_shares.h"

#include <fmt/format.h>

#include "base/text.h"
#include "phrases/time.h"

namespace tracegpu {
namespace {

// In a large job, the median stands for all the ranks but the `slow` one, which may be null.
void write_table(Page& page, const JobTime& job, const RankTime* slow) {
  constexpr std::size_t most_rows = 4;
  std::vector<std::pair<std::string, const RankTime*>> rows;
  if (slow != nullptr) rows.emplace_back(name_of(job, *slow), slow);
  if (job.ranks.size() > most_rows && !page.shows_all()) {
    rows.emplace_back(
        fmt::format("median of {}{}", slow != nullptr ? "the other " : "all ", job.ranks.size() - rows.size()),
        nullptr);
  } else {
    for (const RankTime& rank : job.ranks) {
      if (&rank != slow) rows.emplace_back(name_of(job, rank), &rank);
    }
  }
  std::size_t width = 0;
  for (const auto& [name, rank] : rows) width = std::max(width, name.size());
  std::vector<std::string> lines{std::string(width + 2, ' ')};
  for (const auto& [name, rank] : rows) lines.push_back(fmt::format("  {:{}}", name, width));
  for (std::size_t i = 0; i < use_names.size(); i++) {
    const auto use = static_cast<Use>(i);
    std::vector<double> shares;
    for (const auto& [name, rank] : rows)
      shares.push_back(rank != nullptr ? rank->share(use) : job.median_share(slow, use));
    if (std::ranges::max(shares) < 0.02) continue;
    lines[0] += fmt::format("  {}", label_of(use));
    for (std::size_t row = 0; row < rows.size(); row++)
      lines[row + 1] += fmt::format("{:>{}}", percent(shares[row]), label_of(use).size() + 2);
  }
  const RankTime& first = job.ranks[0];
  page.gap();
  page.line(fmt::format("Where the main threads' time went, from {} over {}", count_of(first.samples.size(), "sample"),
                        format_duration(first.span())),
            Style::heading);
  for (const std::string& line : lines) page.line(line);
}

}  // namespace

void write_slow_rank(Page& page, const IncidentView& view) {
  const Slow& slow = std::get<Slow>(view.incident.what);
  write_table(page, *slow.job, &slow.rank());
}

void write_time_shares(Page& page, const std::vector<JobTime>& jobs) {
  for (const JobTime& job : jobs) {
    page.paragraph("", fmt::format("{}", fmt::join(sentences_on_balanced(job), " ")));
    write_table(page, job, nullptr);
    page.gap();
  }
}

}  // namespace tracegpu
