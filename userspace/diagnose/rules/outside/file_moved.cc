// The file was there, until a process renamed, removed or replaced it or a folder above it; or it came
// too soon or too late.
//
// [file-moved] A process renamed, removed or replaced the file, or a folder above it.
// [file-exists] Another process had just made the file or the folder.
// [file-not-made-yet] Another process made the file only afterwards.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

bool takes_away(const OutsideCall& act, const OutsideCall& failed) {
  if (act.act != Act::removed && act.act != Act::renamed) return false;
  // A handle on NFS goes stale when another file takes its name.
  return is_within(failed.path, act.path) || (failed.error == ESTALE && is_within(failed.path, act.new_path));
}

bool brings_back(const OutsideCall& act, const OutsideCall& failed) {
  const bool makes = act.act == Act::made_folder || act.act == Act::opened_to_write;
  return failed.error != ESTALE && is_within(failed.path, makes ? act.path : act.new_path);
}

}  // namespace

Verdict file_moved(const Case& it) {
  if (!failed_with(it, {ENOENT, ESTALE}) || !it.failed_call->path.starts_with('/')) return std::nullopt;
  const OutsideCall& failed = *it.failed_call;
  std::optional<PlacedCall> last;
  for (const PlacedCall& each : calls_on_files(
           it, [&](const OutsideCall& act) { return takes_away(act, failed) || brings_back(act, failed); })) {
    // A call is timed as it returns, which can be after its effect was felt.
    const bool is_concurrent =
        each.process != &it.process && each.call->path == failed.path && takes_away(*each.call, failed) && !last;
    if (each.time > failed.time + (is_concurrent ? 50ms : 0ms)) continue;
    if (takes_away(*each.call, failed)) {
      last = each;
    } else if (last &&
               is_within(each.call->act == Act::renamed ? each.call->new_path : each.call->path, last->call->path)) {
      last.reset();
    }
  }
  if (!last) return std::nullopt;
  const OutsideCall& act = *last->call;
  const bool replaced = !is_within(failed.path, act.path);
  const std::string verb = replaced ? "replaced" : act.act == Act::removed ? "removed" : "renamed";
  const bool is_own = last->process == &it.process;
  const bool is_sure = last->timeline == &it.timeline && last->time < failed.time && failed.time - last->time < 10min;
  return it.needing_history(outside_finding(
      it,
      {.id = "file-moved",
       .confidence = is_sure ? Confidence::observed : Confidence::likely,
       .summary = fmt::format("{} had {} {}", is_own ? "the process itself" : name_of(*last, it.timeline, it.incident),
                              verb, replaced ? act.new_path : act.path),
       .evidence = {evidence_of(it, *last, verb == "renamed" ? "renamed it to " + act.new_path : verb + " it")},
       .advice = is_own ? "keep the file until its last use, or use its new name."
                        : "let only one process move or remove the file, once the others are done with it. A barrier "
                          "can ensure that."}));
}

// One process makes a file or a folder, and another does not wait for that, or tries to make it too.
Verdict file_raced(const Case& it) {
  if (!failed_with(it, {EEXIST, ENOENT}) || it.failed_call->path.empty()) return std::nullopt;
  const OutsideCall& failed = *it.failed_call;
  const bool was_there = failed.error == EEXIST;
  const auto made_by = [](const OutsideCall& act) {
    return act.act == Act::made_folder || act.act == Act::opened_to_write ? act.path : act.new_path;
  };
  std::vector<PlacedCall> makers = calls_on_files(it, [&](const OutsideCall& act) {
    return was_there ? made_by(act) == failed.path : is_within(failed.path, made_by(act));
  });
  // A process that started later is the job's next attempt, or its clean-up.
  std::erase_if(makers, [&](const PlacedCall& each) {
    return was_there ? each.time > failed.time + 50ms
                     : each.time < failed.time || each.time > failed.time + 1min ||
                           each.time - (each.call->time - each.process->key.started) > failed.time;
  });
  if (makers.empty() || makers.back().process == &it.process) return std::nullopt;
  const PlacedCall& maker = makers.back();
  const std::string who = name_of(maker, it.timeline, it.incident);
  return outside_finding(
      it, {.id = was_there ? "file-exists" : "file-not-made-yet",
           .confidence = Confidence::likely,
           .summary = was_there ? fmt::format("{} had already made {}", who, failed.path)
                                : fmt::format("it needed {} before {} had made it", made_by(*maker.call), who),
           .evidence = {evidence_of(it, maker, "made it")},
           .advice = was_there ? "let one process make it, or accept that it exists, as exist_ok=True does."
                               : "wait for that process, for example at a barrier."});
}

}  // namespace tracegpu::rules
