// A driver waits for the results of tasks, and none of its workers has a task.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict idle_workers(const Case& it) {
  const Hang& hang = hang_of(it);
  if (!ends_at(hang, Obstacle::idle_workers)) return std::nullopt;
  Finding finding = finding_on_chain(
      it, "idle-workers", end_of_chain(hang) + ", but no worker is running a task",
      "look for a task or an actor that is pending because it cannot be scheduled. Actors keep their resources for as "
      "long as they live, and `ray status` lists the demands that are not met.");
  // The scheduler's queue is not read, and it may be about to start a worker.
  finding.confidence = Confidence::possible;
  return finding;
}

}  // namespace tracegpu::rules
