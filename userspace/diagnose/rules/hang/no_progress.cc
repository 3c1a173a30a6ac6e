// A thread waits, and it is not known who should end that wait. This is a symptom.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/waits/frames.h"

namespace tracegpu::rules {

Verdict no_progress(const Case& it) {
  constexpr std::size_t most_others = 4;
  const Hang& hang = hang_of(it);
  const WaitGraph& graph = *hang.graph;
  const Waiter& end = hang.end();
  if (hang.chain.cycle_from || !is_vague(end.obstacle) || (end.obstacle == Obstacle::works && hang.timed_out))
    return std::nullopt;
  Finding finding = finding_on_chain(
      it, "no-progress",
      end_of_chain(hang) + (end.obstacle == Obstacle::idle ? "" : ", and nothing that could end that wait is moving"),
      "find the code that should end this wait, and check whether its thread is still alive. The recording does not "
      "show which code that is.");
  std::size_t shown = 0;
  for (const std::size_t other : end.on) {
    const bool told = std::ranges::count(hang.chain.steps, other) > 0;
    if (!told && !users_frames(*graph.waiters[other].stack).empty() && shown++ < most_others)
      finding.evidence.push_back(evidence_on(it, {other}));
  }
  if (end.on.empty() && end.wait().kind == WaitKind::python_lock)
    finding.evidence.emplace_back("Its process has no other Python thread.");
  finding.confidence = Confidence::likely;
  finding.symptom = true;
  return finding;
}

}  // namespace tracegpu::rules
