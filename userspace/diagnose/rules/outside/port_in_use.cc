// The port that it tried to bind was taken.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"
#include "phrases/threads.h"

namespace tracegpu::rules {

Verdict port_in_use(const Case& it) {
  if (!failed_with(it, {EADDRINUSE}) || it.failed_call->local.empty()) return std::nullopt;
  const OutsideCall& failed = *it.failed_call;
  const std::string port = failed.local.substr(failed.local.rfind(':') + 1);
  Finding finding{.id = "port-in-use",
                  .advice =
                      "give each server its own port, or bind to port 0 and tell the clients which port it got. A port "
                      "that was free when it was checked can be taken before it is used."};
  for (const PlacedCall& each : calls_on_all_hosts(it.timeline, it.incident, [&](const OutsideCall& act) {
         return act.act != Act::none && may_be_same_endpoint(act.local, failed.local);
       })) {
    // A call is timed as it returns, which can be after its effect was felt.
    const bool is_own = each.process == &it.process;
    if (each.timeline != &it.timeline || each.time > failed.time + (is_own ? 0ms : 50ms) ||
        std::min(each.closed, each.ended) < failed.time || (is_own && each.call->descriptor == failed.descriptor) ||
        (each.call->act == Act::connected && !finding.summary.empty()))
      continue;
    finding.summary =
        fmt::format("port {} was held by {}", port,
                    is_own ? "the process itself" : name_of(each, it.timeline, it.incident) + ", of the same job");
    const char* did = each.call->act == Act::listened ? "began to listen on "
                      : each.call->act == Act::bound  ? "bound "
                                                      : "made a connection from ";
    finding.evidence = {evidence_of(it, each, did + each.call->local)};
  }
  if (!finding.summary.empty()) {
    finding.blame = Blame::job;
    return outside_finding(it, std::move(finding));
  }
  // Of several tries in a row, only the first has its holder looked up.
  std::optional<PortHolder> found;
  for (const OutsideCall* each : recent_failed_calls(it.incident)) {
    if (each->holder && may_be_same_endpoint(each->local, failed.local)) found = each->holder;
  }
  if (!found) return std::nullopt;
  const PortHolder& holder = *found;
  const bool is_of_job = it.timeline.process(holder.pid, failed.time) != nullptr;
  if (holder.kind == PortHolder::Kind::closed_connections) {
    finding.summary = fmt::format(
        "port {} was held by connections of an earlier run, which had been closed and were still in TIME_WAIT", port);
    finding.advice = "set SO_REUSEADDR before the bind, or wait a minute.";
  } else if (holder.pid == Pid{}) {
    finding.summary = fmt::format(
        "port {} was held by {}", port,
        holder.kind == PortHolder::Kind::other_user ? "another user's process" : "another process of its user");
  } else {
    finding.summary = fmt::format("port {} was held by {}, {}", port, process_name(holder.name, holder.pid),
                                  is_of_job ? "of the same job" : "which is no part of this job");
    if (is_of_job) finding.blame = Blame::job;
    if (!is_of_job) finding.advice = "end that process if it is left from an earlier run, or use another port.";
  }
  finding.confidence = Confidence::likely;
  return outside_finding(it, std::move(finding));
}

}  // namespace tracegpu::rules
