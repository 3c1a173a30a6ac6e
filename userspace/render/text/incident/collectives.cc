#include "render/text/incident/collectives.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

bool is_out_of_step(const Communicator& communicator) { return communicator.mismatch || !communicator.behind.empty(); }

class CommunicatorWriter {
 public:
  CommunicatorWriter(Page& page, const Communicator& communicator) : page_(page), communicator_(communicator) {}

  void write_title() {
    const NcclCommunicator& first = *communicator_.ranks[0].state;
    std::string text = "NCCL communicator " + hex(communicator_.id != Address{} ? communicator_.id : first.handle);
    if (communicator_.size) text += " of " + count_of(std::max(*communicator_.size, 0), "rank");
    if (first.split) text += fmt::format(", a split with color {}", first.split->color);
    if (!communicator_.why_not_compared.empty()) text += ", not compared because " + communicator_.why_not_compared;
    if (!communicator_.unseen_ranks.empty()) {
      const auto shown = std::span(communicator_.unseen_ranks).first(at_most(communicator_.unseen_ranks.size(), 8));
      const bool is_cut = std::ssize(shown) + std::ssize(communicator_.ranks) < communicator_.size.value_or(0);
      text += fmt::format("; not on record: rank {}{}", fmt::join(shown, ", "), is_cut ? " and more" : "");
    }
    page_.paragraph("  ", text);
  }

  void write_verdicts() {
    if (communicator_.mismatch) write(*communicator_.mismatch);
    const std::vector<RankBehind>& all = communicator_.behind;
    const std::size_t shown = at_most(all.size(), 3);
    for (const RankBehind& behind : std::span(all).first(shown)) write(behind);
    if (shown < all.size()) page_.line(fmt::format("    ... and {} more behind", all.size() - shown), Style::quiet);
  }

  void write_calls(const CommunicatorRank& rank, Time time) {
    const NcclCommunicator& state = *rank.state;
    std::string text = "This is " + name_of(rank, false);
    if (state.being_made) text += ", still inside the call that creates it";
    if (state.error) text += fmt::format(", whose creation failed with NCCL's error {}", *state.error);
    if (rank.collectives.value_or(0) > 0) text += ", after " + count_of(*rank.collectives, "collective");
    if (!state.error && state.ended && *state.ended <= time)
      text +=
          fmt::format(", {} {} earlier", state.aborted ? "aborted" : "destroyed", format_duration(time - *state.ended));
    page_.paragraph("    ", text + ".");
    const auto last = std::span(rank.calls).last(at_most(rank.calls.size(), 3));
    const auto write_call = [&](const NcclCall* call) {
      const char* note = rank.older_may_be_unfinished ? ", the oldest on record that is not known to have finished"
                                                      : ", the oldest not known to have finished";
      page_.line(fmt::format("    {:>9}  #{} {}{}", "-" + format_duration(std::max(time - call->time, Duration{})),
                             call->number, describe(*call), call == rank.oldest_unfinished ? note : ""));
    };
    if (rank.oldest_unfinished != nullptr && std::ranges::count(last, rank.oldest_unfinished) == 0)
      write_call(rank.oldest_unfinished);
    std::ranges::for_each(last, write_call);
  }

 private:
  std::size_t at_most(std::size_t count, std::size_t usual) const {
    return page_.shows_all() ? count : std::min(count, usual);
  }

  // A rank's number in a communicator is not its number in the job, so both are given where they differ.
  std::string name_of(const CommunicatorRank& rank, bool with_place = true) const {
    const std::optional<int> in_job = rank.process->program.rank;
    std::vector<std::string> details;
    if (in_job && in_job != rank.rank) details.push_back(fmt::format("rank {} of the job", *in_job));
    if (with_place) {
      const auto is_elsewhere = [&](const CommunicatorRank& other) { return other.timeline != rank.timeline; };
      const bool has_hosts = std::ranges::any_of(communicator_.ranks, is_elsewhere);
      details.push_back(
          fmt::format("pid {}{}", rank.process->pid(), has_hosts ? " on " + rank.timeline->header().host : ""));
    }
    const std::string name = rank.rank ? fmt::format("rank {}", *rank.rank) : "one of its ranks";
    return details.empty() ? name : fmt::format("{} ({})", name, fmt::join(details, ", "));
  }

  void write(const CallMismatch& mismatch) {
    std::vector<std::string> sides;
    for (const auto& group : std::span(mismatch.groups).first(at_most(mismatch.groups.size(), 3))) {
      const std::string others = group.size() > 1 ? " and " + count_of(group.size() - 1, "other") : "";
      sides.push_back(
          fmt::format("{}{} called {}", name_of(communicator_.ranks[group[0].who]), others, describe(*group[0].call)));
    }
    page_.paragraph("    ",
                    fmt::format("Call #{} differs in its {}: {}.", mismatch.groups[0][0].call->number, mismatch.what,
                                fmt::join(sides, "; ")),
                    Style::alarm);
  }

  void write(const RankBehind& behind) {
    const std::string ahead = name_of(communicator_.ranks[behind.ahead]);
    const std::string age = format_duration(behind.duration);
    const std::string theirs = behind.waiting != nullptr
                                   ? fmt::format("{} called {} {} earlier", ahead, describe(*behind.waiting), age)
                                   : fmt::format("{} got there at least {} earlier", ahead, age);
    page_.paragraph("    ",
                    fmt::format("Behind by {}: {} has not made {} #{}; {}.", behind.by,
                                name_of(communicator_.ranks[behind.who]), behind.missing, behind.number, theirs));
  }

  Page& page_;
  const Communicator& communicator_;
};

}  // namespace

void write_communicators(Page& page, const Timeline& timeline, const Process& process, Time time) {
  constexpr std::size_t most = 3;
  const NcclState& nccl = process.cuda.nccl;
  if (!nccl.recorder.failure.empty())
    page.paragraph("  ", fmt::format("NCCL was not recorded: {}.", nccl.recorder.failure), Style::quiet);
  std::vector<Communicator> communicators = communicators_of(timeline, process, time);
  std::ranges::stable_sort(communicators, std::greater(), [&](const Communicator& each) {
    const NcclCommunicator& own = *std::ranges::find(each.ranks, &process, &CommunicatorRank::process)->state;
    return std::pair(is_out_of_step(each), std::max(own.began, own.last_call));
  });
  const std::size_t shown = page.shows_all() ? communicators.size() : std::min(communicators.size(), most);
  for (const Communicator& communicator : std::span(communicators).first(shown)) {
    CommunicatorWriter writer(page, communicator);
    writer.write_title();
    writer.write_verdicts();
    for (const CommunicatorRank& rank : communicator.ranks) {
      if (rank.process == &process) writer.write_calls(rank, time);
    }
  }
  if (shown < communicators.size())
    page.line("  ... and " + count_of(communicators.size() - shown, "more communicator"), Style::quiet);
  if (nccl.dropped_communicators > 0)
    page.line(fmt::format("  Not kept, for lack of room: {}.", count_of(nccl.dropped_communicators, "communicator")),
              Style::quiet);
}

void write_communicators_across(Page& page, std::span<const Timeline* const> timelines, Duration clock_error) {
  constexpr std::size_t most = 8;
  std::size_t count = 0;
  for (const Communicator& communicator : compare_collectives(timelines, {.clock_error = clock_error})) {
    const auto is_elsewhere = [&](const CommunicatorRank& rank) {
      return rank.timeline != communicator.ranks[0].timeline;
    };
    if (!is_out_of_step(communicator) || std::ranges::none_of(communicator.ranks, is_elsewhere)) continue;
    if (count++ == 0) {
      page.gap();
      page.line("Collectives across the recordings, as they end", Style::heading);
    }
    if (count > most && !page.shows_all()) continue;
    CommunicatorWriter writer(page, communicator);
    writer.write_title();
    writer.write_verdicts();
  }
  if (count > most && !page.shows_all())
    page.line("  ... and " + count_of(count - most, "more communicator"), Style::quiet);
}

}  // namespace tracegpu
