// The waits form a cycle, through locks, the GIL, a join, a full pipe or collectives.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/waits/frames.h"

namespace tracegpu::rules {

Verdict deadlock(const Case& it) {
  const Hang& hang = hang_of(it);
  if (!hang.chain.cycle_from) return std::nullopt;
  const WaitGraph& graph = *hang.graph;
  const std::vector<std::size_t> cycle(hang.chain.steps.begin() + static_cast<std::ptrdiff_t>(*hang.chain.cycle_from),
                                       hang.chain.steps.end());
  const auto any = [&](auto test) {
    return std::ranges::any_of(cycle, [&](std::size_t i) { return test(graph.waiters[i]); });
  };
  const auto waits_on = [&](WaitKind kind) {
    return any([&](const Waiter& waiter) { return waiter.wait().kind == kind; });
  };
  const bool pipe_is_full = any([](const Waiter& waiter) {
    return waiter.wait().kind == WaitKind::descriptors &&
           std::ranges::any_of(waiter.wait().descriptors, &AwaitedDescriptor::to_write);
  });
  const char* advice = "take these locks in one order everywhere, and wait for nothing else while one is held.";
  if (!any([](const Waiter& waiter) { return !waiter.queued; })) {
    advice = "make the ranks use their communicators, and pair their sends and receives, in the same order.";
  } else if (!any([](const Waiter& waiter) { return !waiter.collective; })) {
    advice = "have one side send while the other receives, or use the calls that do not block.";
  } else if (any([](const Waiter& waiter) { return waiter.collective.has_value(); })) {
    advice = "release what the other rank needs before entering the collective.";
  } else if (waits_on(WaitKind::gil)) {
    advice = "release the GIL before waiting in native code, or call no Python code while that lock is held.";
  } else if (pipe_is_full) {
    advice =
        "read the output before waiting for its writer to end, as communicate() does, and empty a queue before joining "
        "its producer.";
  } else if (waits_on(WaitKind::descriptors)) {
    advice = "close the writing end before waiting for the reader, or give one side's read a timeout.";
  } else if (cycle.size() == 1 && std::ranges::any_of(hang.end().stack->frames, &Frame::signal_frame)) {
    advice = "call only async-signal-safe functions in a signal handler: set a flag there, and do the work outside it.";
  } else if (cycle.size() == 1) {
    advice =
        "release a lock before the same thread takes it again, and run a task directly if only the waiting thread "
        "could run it.";
  } else if (waits_on(WaitKind::join) || waits_on(WaitKind::child)) {
    advice = "release the lock before joining the thread or the process that needs it.";
  }
  const bool one_process = !any([&](const Waiter& waiter) { return waiter.process != hang.end().process; });
  std::vector<std::string> names;
  for (const std::size_t i : cycle) {
    const Frame* frame = own_frame_of(graph.waiters[i]);

    const std::string name = one_process ? name_beside(graph, i, hang.end()) : name_of(graph, i);
    names.push_back(frame != nullptr && !frame->function.empty() ? fmt::format("{} in {}", name, short_name(*frame))
                                                                 : name);
  }
  const bool all_ranks = !any([](const Waiter& waiter) { return !waiter.needs_all; });
  const std::vector<std::size_t> alike = graph.company_of(cycle.front());
  const bool all_alike = cycle.size() > 1 && std::ranges::count(alike, cycle.back()) > 0;
  const std::string members = all_alike           ? fmt::format("{} all {}, each for another", names_of(graph, alike),
                                                                doing_of(graph, hang.end(), alike.size()))
                              : cycle.size() == 1 ? names.front() + " waits for itself"
                                                  : listed(names, 4) + " wait for each other";
  Finding finding = finding_on_chain(
      it, "deadlock", fmt::format("{}a deadlock, in which {}", all_ranks ? "" : who_holds_up(hang), members), advice);
  if (hang.chain.weakest == Link::proven && !hang.moved_again) finding.confidence = Confidence::observed;
  return finding;
}

}  // namespace tracegpu::rules
