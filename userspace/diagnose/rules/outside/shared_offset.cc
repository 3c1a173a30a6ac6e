// Processes that share one open file, as after a fork, moved each other's offset in it.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"
#include "phrases/threads.h"

namespace tracegpu::rules {

Verdict shared_offset(const Case& it) {
  const auto seeks_where = [&](auto is_wanted) {
    std::vector<PlacedCall> seeks = calls_on_all_hosts(it.timeline, it.incident, [&](const OutsideCall& act) {
      return act.act == Act::shared_offset && act.time < it.incident.time && it.incident.time - act.time < 5s;
    });
    std::erase_if(seeks, [&](const PlacedCall& each) { return each.timeline != &it.timeline || !is_wanted(each); });
    return seeks;
  };
  std::vector<PlacedCall> seeks =
      seeks_where([&](const PlacedCall& each) { return each.call->other == it.process.pid(); });
  // A process that sought first can move the offset too, with a read that comes late. But it may have finished.
  const bool other_came_last = !seeks.empty();
  if (!other_came_last && read_bad_data(it))
    seeks = seeks_where([&](const PlacedCall& each) { return each.process == &it.process; });
  if (seeks.empty()) return std::nullopt;
  const PlacedCall& seek = seeks.back();
  const Process* other = other_came_last ? seek.process : it.timeline.process(seek.call->other, seek.call->time);
  if (other == nullptr) return std::nullopt;
  return outside_finding(
      it, {.id = "shared-offset",
           .confidence = other_came_last && read_bad_data(it) ? Confidence::likely : Confidence::possible,
           .summary = fmt::format("it shares one open copy of {} with {}, so each moves the other's offset in the file",
                                  seek.call->path, process_name(*other)),
           .evidence = {evidence_of(it, seek,
                                    fmt::format("called lseek on that file just after {} did",
                                                other_came_last ? "this process" : process_name(*other)))},
           .advice = "open the file in each process, after the fork, for example in a DataLoader's worker_init_fn."});
}

}  // namespace tracegpu::rules
