#include "diagnose/hang_evidence.h"

#include <set>

#include <fmt/format.h>
#include "base/text.h"
#include "incidents/waits/frames.h"
#include "incidents/waits/motion.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

// The place on the chain of the rank that others wait for.
std::optional<std::size_t> awaited_rank(const Hang& hang) {
  for (std::size_t i = 1; i < hang.chain.steps.size(); i++) {
    if (hang.step(i - 1).needs_all && hang.graph->rank_of(hang.chain.steps[i - 1]) != nullptr &&
        hang.graph->rank_of(hang.chain.steps[i]) != nullptr)
      return i;
  }
  return std::nullopt;
}

std::string exception_words(const HandledException& exception) {
  const std::string origin = exception.raised_in.empty() ? "" : fmt::format(", which {} raised", exception.raised_in);
  return fmt::format(" {} \"{}\"{}.",
                     exception.uncaught ? "Its Python code has ended with the exception" : "It is handling",
                     describe(exception), origin);
}

void add_other_ranks(const Case& it, const std::set<std::size_t>& told, Finding& finding) {
  constexpr std::size_t most_groups = 3;
  const WaitGraph& graph = *hang_of(it).graph;
  std::size_t shown = 0;
  for (std::vector<std::size_t> alike : graph.companies) {
    std::erase_if(alike, [&](std::size_t i) { return told.contains(i); });
    if (!alike.empty() && shown++ < most_groups) finding.evidence.push_back(evidence_on(it, alike));
  }
}

// Where all the ranks stand on one line of the user's, such as `trainer.fit()`, only a library's frames tell them
// apart.
void add_parting(const Hang& hang, Finding& finding) {
  constexpr std::size_t most_frames = 6;
  const auto rank = awaited_rank(hang);
  if (!rank) return;
  const Waiter &late = hang.step(*rank), &waiting = hang.step(*rank - 1);
  if (hash_of(users_frames(*late.stack)) != hash_of(users_frames(*waiting.stack))) return;
  std::array ways{frames_to_collective(*late.stack), frames_to_collective(*waiting.stack)};
  const Frame* fork = nullptr;
  while (!ways[0].empty() && !ways[1].empty() && ways[0].back()->function == ways[1].back()->function) {
    fork = ways[0].back();
    const bool parts = fork->line != ways[1].back()->line;
    for (auto& way : ways) way.pop_back();
    if (parts) break;
  }
  if (ways[0].empty() && ways[1].empty()) return;
  std::string text = fmt::format("These ranks are on the same line of your code, and their stacks first differ in {}.",
                                 fork != nullptr ? short_name(*fork) : "the library");
  for (std::size_t side = 0; side < 2; side++) {
    std::vector<std::string> names;
    for (const Frame* frame : std::span(ways[side]).first(std::min(ways[side].size(), most_frames)))
      names.push_back(short_name(*frame));
    if (ways[side].size() > most_frames) names.push_back(describe(*ways[side].back()));
    if (!names.empty())
      text += fmt::format(" {} is in {}.", capitalized(name_of(*hang.graph, hang.chain.steps[*rank - side])),
                          fmt::join(names, ", under "));
  }
  finding.evidence.emplace_back(std::move(text));
}

}  // namespace

bool ends_at(const Hang& hang, Obstacle obstacle) { return !hang.chain.cycle_from && hang.end().obstacle == obstacle; }

std::string who_holds_up(const Hang& hang) {
  const auto rank = awaited_rank(hang);
  if (!rank) return {};
  const WaitGraph& graph = *hang.graph;
  std::vector<std::size_t> waiting;
  for (const RankThreads& member : graph.ranks) {
    const Waiter& waiter = graph.waiters[member.waiter()];
    if (member.in_collective && std::ranges::count(waiter.on, hang.chain.steps[*rank]) > 0)
      waiting.push_back(member.waiter());
  }
  return fmt::format("{} holds up {}: ", name_of(graph, hang.chain.steps[*rank]), names_of(graph, waiting));
}

std::string end_of_chain(const Hang& hang) {
  const auto rank = awaited_rank(hang);
  const bool is_that_rank = rank && hang.chain.steps[*rank] == hang.origin();
  return fmt::format("{}{} {}", who_holds_up(hang), is_that_rank ? "it" : name_of(*hang.graph, hang.origin()),
                     doing_of(*hang.graph, hang.end()));
}

std::string how_it_ended(const LostWorker& worker) {
  const int status = worker.wait_status.value_or(0);
  return WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

Evidence evidence_on(const Case& it, const std::vector<std::size_t>& alike, std::size_t depth) {
  const WaitGraph& graph = *hang_of(it).graph;
  const Waiter& waiter = graph.waiters[alike.front()];
  std::string sentence =
      fmt::format("{}, {}.", capitalized(who_does_what(graph, alike)), whereabouts_of(waiter, depth));
  if (waiter.thread->exception && waiter.obstacle != Obstacle::polls)
    sentence += exception_words(*waiter.thread->exception);
  for (const std::string& task : whereabouts_of_tasks(waiter)) sentence += fmt::format(" A task waits {}.", task);
  if (waiter.timeline != &it.timeline) return sentence;
  return {{waiter.process->pid(), waiter.thread->tid, waiter.look->time, waiter.thread->snapshot.stack}, sentence};
}

Finding finding_on_chain(const Case& it, std::string id, std::string summary, std::string advice) {
  const Hang& hang = hang_of(it);
  constexpr std::size_t most_steps = 5;
  const auto& steps = hang.chain.steps;
  const bool guessed = hang.chain.weakest == Link::guessed;
  Finding finding{.id = std::move(id),
                  .confidence = guessed ? Confidence::possible : Confidence::likely,
                  .summary = std::move(summary),
                  .advice = std::move(advice),
                  .outranks_symptoms = true};
  std::set<std::size_t> told;
  for (std::size_t i = 0; i < steps.size(); i++) {
    if (told.contains(steps[i])) continue;
    // A long chain is told by its two ends.
    if (i >= most_steps && i + most_steps < steps.size()) {
      told.insert(steps[i]);
      if (i == most_steps)
        finding.evidence.emplace_back(
            fmt::format("The chain goes on through {}.", count_of(steps.size() - 2 * most_steps, "more thread")));
      continue;
    }
    const std::vector<std::size_t> alike = hang.graph->company_of(steps[i]);
    told.insert(alike.begin(), alike.end());
    Evidence evidence = evidence_on(it, alike, steps[i] == hang.origin() ? 3 : 2);
    const Waiter& step = hang.step(i);
    if (i + 1 < steps.size() && step.link == Link::guessed)
      evidence.text +=
          step.queued
              ? " Their communicators were created before the trace began, so these calls may be on different ones."
          : step.on_gpu ? " The GPU may be waiting in a collective."
                        : " Nothing records which thread should end that wait, so the next line is a guess.";
    if (i + 1 == steps.size()) evidence.text += remarks_on(*hang.graph, step);
    finding.evidence.push_back(std::move(evidence));
  }
  add_parting(hang, finding);
  add_other_ranks(it, told, finding);
  if (!hang.end().look->gap.empty())
    finding.evidence.emplace_back(
        fmt::format("Not all of {} could be read: {}.", process_name(*hang.end().process), hang.end().look->gap));
  const std::string time = format_duration(hang.standstill());
  finding.evidence.emplace_back(
      hang.timed_out
          ? fmt::format(
                "The wait had lasted at least {} when it was seen. Then it timed out, in a rank that was only waiting.",
                time)
      : hang.start_is_known()
          ? fmt::format("There had been no progress for at least {}.", time)
          : fmt::format("There was no progress in the {} that the snapshot took. The hang may have begun much earlier.",
                        time));
  if (hang.cut_short && !hang.chain.cycle_from && !is_conclusive(hang.end().obstacle)) {
    finding.confidence = Confidence::possible;
    finding.evidence.emplace_back("The job was ended within a minute of that, so the wait might have ended by itself.");
  }
  if (hang.moved_again)
    finding.evidence.emplace_back(
        fmt::format("The job moved again {} later.", format_duration(*hang.moved_again - hang.end().look->time)));
  return finding;
}

}  // namespace tracegpu
