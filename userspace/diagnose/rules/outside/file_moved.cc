// The file was there, until a process renamed, removed or replaced it or a folder above it.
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
                        : "let only one process do that, and only once the others are done with the file, as after a "
                          "barrier."}));
}

Verdict file_exists(const Case& it) {
  if (!failed_with(it, {EEXIST}) || it.failed_call->path.empty()) return std::nullopt;
  const OutsideCall& failed = *it.failed_call;
  std::vector<PlacedCall> makers = calls_on_files(it, [&](const OutsideCall& act) {
    return (act.act == Act::made_folder || act.act == Act::opened_to_write ? act.path : act.new_path) == failed.path;
  });
  std::erase_if(makers, [&](const PlacedCall& each) { return each.time > failed.time + 50ms; });
  if (makers.empty() || makers.back().process == &it.process) return std::nullopt;
  return outside_finding(it, {.id = "file-exists",
                              .confidence = Confidence::likely,
                              .summary = fmt::format("{} had already made {}",
                                                     name_of(makers.back(), it.timeline, it.incident), failed.path),
                              .evidence = {evidence_of(it, makers.back(), "made it")},
                              .advice = "let one process make it, or accept that it exists, as exist_ok=True does."});
}

}  // namespace tracegpu::rules
