// A rank or a program raised an exception, and its clean-up waits for ever.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict raised_then_waits(const Case& it) {
  const Hang& hang = hang_of(it);
  const WaitGraph& graph = *hang.graph;
  for (std::size_t i = 0; i < hang.chain.steps.size(); i++) {
    const Waiter& waiter = hang.step(i);
    const auto& exception = waiter.thread->exception;
    if (!exception) continue;
    // A loop that retries is always handling something, and so is a program that runs wholly inside an `except`.
    const bool awaited = i > 0 && graph.rank_of(hang.chain.steps[i]) != nullptr && !hang.step(i - 1).thread->exception;
    if (!exception->uncaught && (!awaited || waiter.wait().kind == WaitKind::sleep || exception->type == "Empty"))
      continue;
    const std::string lead = who_holds_up(hang);
    Finding finding =
        finding_on_chain(it, "raised-then-waits",
                         fmt::format("{}{} raised \"{}\", and in its clean-up it {}", lead,
                                     lead.empty() || !awaited ? name_of(graph, hang.chain.steps[i]) : "it",
                                     describe(*exception), doing_of(graph, waiter)),
                         "remove the cause of that exception. To make such an error end the job, print it and exit "
                         "without waiting for other ranks or threads.");
    finding.blame = is_known_as(Role::program_error, exception->type) ? Blame::job : Blame::unknown;
    finding.explains = {"collective-mismatch"};
    return finding;
  }
  return std::nullopt;
}

}  // namespace tracegpu::rules
