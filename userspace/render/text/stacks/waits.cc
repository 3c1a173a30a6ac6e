#include "render/text/stacks/waits.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "incidents/waits/frames.h"
#include "incidents/waits/motion.h"
#include "phrases/waits.h"
#include "render/text/incident/cuda.h"
#include "render/text/stacks/stack.h"
#include "timeline/cuda/view.h"

namespace tracegpu {
namespace {

struct Fold {
  std::vector<std::size_t> threads;
  std::size_t lead = 0;  // its place among those that were asked to come first
  bool users = false;    // it runs the user's own code, or is a rank
};

// Addresses differ from one process to the next, and the interpreter's own frames from one call to the next.
std::string key_of_stack(const Waiter& waiter) {
  std::string key = fmt::format("{} {} {} {}", number(waiter.wait().kind), waiter.thread->snapshot.state,
                                waiter.thread->exception ? waiter.thread->exception->type : "", collective_of(waiter));
  // A thread that spins is somewhere else in the library at each sample.
  const bool spins = waiter.awaits_ranks() && waits_busily(*waiter.stack);
  if (spins) key = waiter.doing.object;
  for (const Frame& frame : waiter.stack->frames) {
    if (spins && (is_runtime(frame) || frame.is(Role::busy_waits))) continue;
    if (frame.kind == FrameKind::python) key += fmt::format("\n{}:{}", frame.file, frame.line);
    if (frame.kind == FrameKind::native) key += "\n" + (frame.function.empty() ? place_of(frame) : frame.function);
  }
  return key;
}

std::vector<Fold> fold_threads(const WaitGraph& graph, const std::vector<std::size_t>& first) {
  std::vector<Fold> folds;
  std::map<std::string, std::size_t> index;
  std::map<std::size_t, std::size_t> leads;
  for (std::size_t i = 0; i < first.size(); i++) leads.emplace(first[i], i);
  for (std::size_t i = 0; i < graph.waiters.size(); i++) {
    const Waiter& waiter = graph.waiters[i];
    const auto [entry, added] = index.try_emplace(key_of_stack(waiter), folds.size());
    Fold& fold = added ? folds.emplace_back(Fold{.lead = first.size()}) : folds[entry->second];
    fold.threads.push_back(i);
    if (const auto lead = leads.find(i); lead != leads.end()) fold.lead = std::min(fold.lead, lead->second);
    const bool is_wrapper = !waiter.process->interpreter && !graph.children_of(waiter).empty() && !waiter.on.empty() &&
                            (waiter.wait().kind == WaitKind::child || waiter.wait().kind == WaitKind::signal);
    fold.users = fold.users || graph.rank_of(i) != nullptr || !users_frames(*waiter.stack).empty() ||
                 waiter.thread->snapshot.state != "sleeping" || (!waiter.process->interpreter && !is_wrapper);
  }
  // Where there are ranks, the odd one out is a rank. A launcher is alone in what it does too, but that is not odd.
  const auto is_ranks = [&](const Fold& fold) { return graph.rank_of(fold.threads.front()) != nullptr; };
  std::ranges::stable_sort(folds, {}, [&](const Fold& fold) {
    return std::tuple(fold.lead, !is_ranks(fold), !fold.users, fold.threads.size());
  });
  return folds;
}

std::string members_of(const WaitGraph& graph, const Fold& fold, bool all) {
  const auto& threads = fold.threads;
  const bool are_ranks = std::ranges::all_of(threads, [&](std::size_t i) { return graph.rank_of(i) != nullptr; });
  if (are_ranks || threads.size() == 1) return capitalized(names_of(graph, threads));
  std::set<const Process*> processes;
  std::vector<int> ranks;
  std::vector<std::string> names;
  for (const std::size_t i : threads) {
    const Waiter& waiter = graph.waiters[i];
    if (processes.insert(waiter.process).second && waiter.process->program.rank)
      ranks.push_back(*waiter.process->program.rank);
    names.push_back(fmt::format("{} {}", waiter.thread->tid,
                                waiter.thread->python_name.empty() ? waiter.thread->name : waiter.thread->python_name));
  }
  const bool one_rank = std::set(ranks.begin(), ranks.end()).size() == 1;
  const std::string owners = ranks.size() == processes.size() ? (one_rank ? "rank " : "ranks ") + ranges_of(ranks)
                             : processes.size() == 1          ? process_name(**processes.begin())
                                                              : fmt::format("{} processes", processes.size());
  return fmt::format("{} threads of {} ({})", threads.size(), owners, listed(names, all ? names.size() : 2));
}

std::string heading_of(const WaitGraph& graph, const Fold& fold, bool all) {
  const Waiter& first = graph.waiters[fold.threads.front()];
  const std::string doing = doing_of(graph, first);
  const bool alike =
      std::ranges::all_of(fold.threads, [&](std::size_t i) { return doing_of(graph, graph.waiters[i]) == doing; });
  std::string heading = fmt::format(
      "{}: {}", members_of(graph, fold, all),
      alike ? doing_of(graph, first, fold.threads.size())
            : fmt::format("the same stack; for example, {} {}", name_of(graph, fold.threads.front()), doing));
  Duration shortest = Duration::max();
  for (const std::size_t i : fold.threads)
    shortest = std::min(shortest, graph.waiters[i].look->time - standing_since(graph.waiters[i]));
  const bool wakes = first.motion != Motion::still;
  if (shortest >= std::chrono::milliseconds(500))
    heading += fmt::format("; for {}{}", wakes ? "at least " : "", format_duration(shortest));
  if (first.motion == Motion::moves && first.thread->readings.size() > 1 &&
      first.thread->readings.front().turns != first.thread->readings.back().turns &&
      first.thread->snapshot.state != "running")
    heading += "; it ran while it was watched";
  if (first.stack->python && first.stack->python->holds_gil) heading += "; holds the GIL";
  return heading;
}

// Every wait ends in the same few frames of the C library. Of those, only the one that was called says anything.
Stack without_plumbing(const Stack& stack) {
  const auto is_libc = [](const Frame& frame) { return frame.is(Role::c_library); };
  const auto called = std::ranges::find_if_not(stack.frames, is_libc);
  if (called == stack.frames.end()) return stack;
  return {{called - (called != stack.frames.begin() ? 1 : 0), stack.frames.end()}, stack.cut, stack.python};
}

void write_fold(Page& page, const WaitGraph& graph, const Fold& fold) {
  constexpr std::size_t lines = 9;
  const Waiter& first = graph.waiters[fold.threads.front()];
  page.paragraph("", heading_of(graph, fold, page.shows_all()), Style::heading);
  if (const auto& exception = first.thread->exception) page.paragraph("  ", "Handling " + describe(*exception));
  for (const std::string& task : whereabouts_of_tasks(first)) page.paragraph("  ", "A task waits " + task);
  const CudaThreadView cuda = view_cuda_thread(*first.process, first.thread->tid, first.look->time, first.stack);
  if (const CudaCall* call = cuda.in_flight != nullptr || cuda.recent.empty() ? cuda.in_flight : cuda.recent.back())
    page.paragraph("  ",
                   fmt::format("{} {}", call == cuda.in_flight ? "Inside" : "Its last CUDA call was", describe(*call)));
  if (first.thread->snapshot.state == "uninterruptible")
    page.paragraph("  ", fmt::format("Uninterruptible in the kernel: {}", fmt::join(first.thread->kernel_stack, ", ")));
  write_stack(page, page.shows_all() ? *first.stack : without_plumbing(*first.stack), lines);
}

std::vector<std::size_t> chain_from_its_end(const Hang& hang) {
  std::vector<std::size_t> steps{hang.origin()};
  steps.insert(steps.end(), hang.chain.steps.rbegin(), hang.chain.steps.rend());
  return steps;
}

}  // namespace

void write_job_threads(Page& page, const WaitGraph& graph, const std::vector<std::size_t>& first) {
  constexpr std::size_t most_folds = 6;
  const std::vector<Fold> folds = fold_threads(graph, first);
  const bool any_users = std::ranges::any_of(folds, &Fold::users);
  std::set<const Process*> processes;
  for (const Waiter& waiter : graph.waiters) processes.insert(waiter.process);
  page.gap();
  page.line(fmt::format("{} in {} {}{}", count_of(graph.waiters.size(), "thread"), processes.size(),
                        processes.size() == 1 ? "process" : "processes",
                        folds.size() > 1 ? fmt::format(", with {} different stacks", folds.size()) : ""),
            Style::quiet);
  std::size_t shown = 0, hidden = 0;
  bool hides_users = false;
  for (const Fold& fold : folds) {
    if (page.shows_all() || fold.lead < first.size() || (shown < most_folds && (fold.users || !any_users))) {
      write_fold(page, graph, fold);
      shown++;
    } else {
      hidden += fold.threads.size();
      hides_users = hides_users || fold.users || !any_users;
    }
  }
  if (hidden > 0)
    page.line(fmt::format("{} more {}{}", hidden, hidden == 1 ? "thread" : "threads",
                          hides_users ? "" : ", asleep in libraries and launchers"),
              Style::quiet);
  for (const Waiter& waiter : graph.waiters) {
    if (waiter.is_main() && !waiter.look->gap.empty())
      page.paragraph(
          "", fmt::format("Note: not all of {} could be read: {}.", process_name(*waiter.process), waiter.look->gap),
          Style::quiet);
  }
}

void write_hung_threads(Page& page, const IncidentView& view) {
  const Hang& hang = std::get<Hang>(view.incident.what);
  write_job_threads(page, *hang.graph, chain_from_its_end(hang));
}

std::vector<AlikeThreads> alike_threads(const WaitGraph& graph, const std::vector<std::size_t>& first) {
  std::vector<AlikeThreads> all;
  for (const Fold& fold : fold_threads(graph, first)) {
    AlikeThreads alike{heading_of(graph, fold, false)};
    for (const std::size_t i : fold.threads) {
      if (const auto view = view_waiting_thread(graph, graph.waiters[i])) alike.threads.push_back(*view);
    }
    if (!alike.threads.empty()) all.push_back(std::move(alike));
  }
  return all;
}

std::vector<AlikeThreads> alike_threads(const Hang& hang) {
  return alike_threads(*hang.graph, chain_from_its_end(hang));
}

std::string words_on_moving_again(const Incident& incident) {
  const Hang& hang = std::get<Hang>(incident.what);
  return fmt::format("The job has moved again, after standing still for {}.",
                     format_duration(hang.moved_again.value_or(incident.time) - incident.time));
}

}  // namespace tracegpu
