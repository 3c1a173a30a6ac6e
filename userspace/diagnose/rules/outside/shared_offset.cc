// Processes that share one open file, as after a fork, moved each other's offset in it.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"
#include "phrases/threads.h"

namespace tracegpu::rules {

Verdict shared_offset(const Case& it) {
  const std::vector<PlacedCall> seeks = calls_on_all_hosts(it.timeline, it.incident, [&](const OutsideCall& act) {
    return act.act == Act::shared_offset && act.other == it.process.pid() && act.time < it.incident.time &&
           it.incident.time - act.time < 5s;
  });
  if (seeks.empty() || seeks.back().timeline != &it.timeline) return std::nullopt;
  const PlacedCall& seek = seeks.back();
  return outside_finding(
      it, {.id = "shared-offset",
           .confidence = read_bad_data(it) ? Confidence::likely : Confidence::possible,
           .summary = fmt::format("it shares one open copy of {} with {}, so each moves the other's offset in the file",
                                  seek.call->path, process_name(*seek.process)),
           .evidence = {evidence_of(it, seek, "called lseek on that file just after this process did")},
           .advice = "open the file in each process, after the fork, for example in a DataLoader's worker_init_fn."});
}

}  // namespace tracegpu::rules
