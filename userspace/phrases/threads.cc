#include "phrases/threads.h"

#include <fmt/format.h>

#include <algorithm>

#include "incidents/waits/frames.h"

namespace tracegpu {
namespace {

std::string thread_name(const Waiter& waiter) {
  const ThreadLook& thread = *waiter.thread;
  const std::string& name = thread.python_name.empty() ? thread.name : thread.python_name;
  return name == waiter.process->name ? fmt::format("thread {}", thread.tid)
                                      : fmt::format("thread {} \"{}\"", thread.tid, name);
}

}  // namespace

std::string process_name(const std::string& name, Pid pid) { return fmt::format("{} (pid {})", name, pid); }

std::string name_of(const WaitGraph& graph, std::size_t index) {
  const Waiter& waiter = graph.waiters[index];
  const auto& rank = waiter.process->program.rank;
  std::string name = process_name(*waiter.process);
  if (rank)
    name = graph.rank_of(*waiter.process) != nullptr ? fmt::format("rank {}", *rank)
                                                     : fmt::format("rank {}'s {}", *rank, name);
  if (graph.spans_hosts) name += " on " + waiter.timeline->header().host;
  return waiter.is_main() ? name : fmt::format("{} of {}", thread_name(waiter), name);
}

std::string name_beside(const WaitGraph& graph, std::size_t index, const Waiter& beside) {
  const Waiter& waiter = graph.waiters[index];
  if (waiter.process != beside.process) return name_of(graph, index);
  return waiter.is_main() ? "the main thread" : thread_name(waiter);
}

std::string names_of(const WaitGraph& graph, const std::vector<std::size_t>& waiters) {
  std::vector<int> ranks;
  std::vector<std::string> names;
  for (const std::size_t i : waiters) {
    const RankThreads* member = graph.rank_of(i);
    if (member != nullptr && member->rank) ranks.push_back(*member->rank);
    names.push_back(names.size() < 3 ? name_of(graph, i) : "");
  }
  return ranks.size() == waiters.size() && ranks.size() > 1 ? "ranks " + ranges_of(ranks) : listed(names, 3);
}

std::string whereabouts_of(const Waiter& waiter, std::size_t depth) {
  std::string words;
  for (const Frame* frame : telling_frames(waiter, depth)) {
    const bool first = words.empty();
    words += first && !waiter.collective ? "in " : first ? "under " : ", under ";
    words += frame->function.empty() && !frame->module.empty() ? frame->module : describe(*frame);
  }
  return words.empty() ? "in code that could not be named" : words;
}

std::vector<std::string> whereabouts_of_tasks(const Waiter& waiter) {
  constexpr std::size_t most = 3;
  std::vector<std::string> places;
  for (const Stack& task : waiter.thread->tasks) {
    Waiter as_thread = waiter;
    as_thread.stack = &task;
    const std::string place = whereabouts_of(as_thread);
    if (places.size() < most && std::ranges::count(places, place) == 0) places.push_back(place);
  }
  return places;
}

std::string describe(const HandledException& exception) {
  return exception.text.empty() ? exception.type : fmt::format("{}: {}", exception.type, exception.text);
}

std::string listed(const std::vector<std::string>& names, std::size_t most) {
  std::vector<std::string> shown(names.begin(),
                                 names.begin() + static_cast<std::ptrdiff_t>(std::min(names.size(), most)));
  if (names.size() > most) shown.push_back(fmt::format("{} more", names.size() - most));
  if (shown.size() < 2) return shown.empty() ? std::string() : shown.front();
  return fmt::format("{} and {}", fmt::join(shown.begin(), shown.end() - 1, ", "), shown.back());
}

std::string ranges_of(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  std::vector<std::string> parts;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] - 1 == numbers[last]) last++;
    if (last == first + 1) last = first;
    parts.push_back(first == last ? std::to_string(numbers[first])
                                  : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string capitalized(std::string sentence) {
  // The name of a program keeps its case.
  if (sentence.starts_with("rank") || sentence.starts_with("thread ") || sentence.starts_with("the "))
    sentence[0] = static_cast<char>(sentence[0] - 'a' + 'A');
  return sentence;
}

}  // namespace tracegpu
