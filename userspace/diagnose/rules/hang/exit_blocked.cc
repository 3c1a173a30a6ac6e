// The program has come to its end, and waits for a thread or a child that was never told to stop.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/waits/frames.h"

namespace tracegpu::rules {

Verdict exit_blocked(const Case& it) {
  const Hang& hang = hang_of(it);
  if (hang.chain.cycle_from || !may_be_pastime(hang.end().obstacle)) return std::nullopt;
  const WaitGraph& graph = *hang.graph;
  for (std::size_t i = 0; i + 1 < hang.chain.steps.size(); i++) {
    if (!runs(*hang.step(i).stack, Role::exits) || hang.step(i).link == Link::guessed) continue;
    const Waiter& awaited = hang.step(i + 1);
    const bool is_thread = awaited.process == hang.step(i).process;
    Finding finding = finding_on_chain(
        it, "exit-blocked",
        fmt::format("{}{} has finished, but cannot exit before {}{} has ended, and that {} {}", who_holds_up(hang),
                    name_of(graph, hang.chain.steps[i]), name_beside(graph, hang.chain.steps[i + 1], hang.step(i)),
                    is_thread && !awaited.thread->daemon && !awaited.thread->python_name.empty()
                        ? ", which is not a daemon,"
                        : "",
                    is_thread ? "thread" : "process", doing_of(graph, awaited)),
        fmt::format("tell that {} to stop before the program ends, or start it as a daemon.",
                    is_thread ? "thread" : "process"));
    finding.explains = {"polls", "sleeps", "spins", "descriptor-leaked", "no-progress"};
    return finding;
  }
  return std::nullopt;
}

}  // namespace tracegpu::rules
