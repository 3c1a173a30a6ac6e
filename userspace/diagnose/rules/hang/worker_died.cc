// A worker ended, and nobody told the thread that waits for its result.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/endings/python_ending.h"

namespace tracegpu::rules {

Verdict worker_died(const Case& it) {
  const Hang& hang = hang_of(it);
  if (!hang.chain.lost_worker) return std::nullopt;
  const LostWorker& lost = *hang.chain.lost_worker;
  const std::string waiter = who_holds_up(hang) + name_of(*hang.graph, hang.origin());
  const int status = lost.wait_status.value_or(0);
  const std::string name = process_name(lost.name, lost.pid);
  const std::string how = how_it_ended(lost);
  Finding finding = finding_on_chain(
      it, "worker-died",
      lost.wait_status
          ? fmt::format("{} still waits, though its worker {} {}", waiter, name, how)
          : fmt::format(
                "{} waits for a task whose worker seems to have died, since {} was started after the wait began",
                waiter, name),
      "find out why the worker ended. Use a pool that notices, such as concurrent.futures.ProcessPoolExecutor, or give "
      "the wait a timeout.");
  finding.confidence = status != 0 ? Confidence::likely : Confidence::possible;
  finding.explains = {"no-progress"};
  if (!lost.ended || hang.end().timeline != &it.timeline) return finding;
  const Citation its_end{lost.pid, leader_of(lost.pid), *lost.ended};
  finding.evidence.emplace_back(its_end, fmt::format("The worker ended {} before the hang was seen.",
                                                     format_duration(hang.end().look->time - *lost.ended)));
  const Process* worker = it.timeline.process(lost.pid, *lost.ended);
  const auto ending = worker != nullptr ? python_ending_of(*worker, *lost.ended) : std::nullopt;
  if (!ending) return finding;
  const Stack* stack = ending->chain.empty() ? ending->exit_call : &ending->chain.front().traceback;
  const Frame* line = stack != nullptr ? users_line(stack->frames) : nullptr;
  finding.evidence.emplace_back(
      its_end,
      fmt::format("It had {}{}.",
                  ending->chain.empty() ? "called exit" : fmt::format("raised \"{}\"", describe(ending->chain.front())),
                  line != nullptr ? " in " + describe(*line) : ""));
  return finding;
}

}  // namespace tracegpu::rules
