// The ranks lost some of their peers, and the host of those has stopped answering the fleet's hub.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "phrases/threads.h"

namespace tracegpu::rules {

Verdict host_silent(const Case& it) {
  // A standstill is dated by looks that may lie this far apart.
  constexpr Duration dating_error = 25s;
  if (!it.incident.awaits_culprit || !it.incident.hosts) return std::nullopt;
  const WallTime failed = wall_time(it.timeline.header(), it.incident.time);
  const Hang* hang = std::get_if<Hang>(&it.incident.what);
  std::multimap<WallTime, const Header*> silent;
  for (const Timeline* each : *it.incident.hosts) {
    const Header& header = each->header();
    // One that was still heard from well after the failure did not cause it by dying.
    const WallTime heard = wall_time(header, header.started);
    if (header.silence && heard < failed + (hang != nullptr ? dating_error : 1s)) silent.emplace(heard, &header);
  }
  if (silent.empty()) return std::nullopt;

  // The last to fall silent is the nearest to the failure.
  const auto& [heard, header] = *silent.rbegin();
  const Silence silence = header->silence.value_or(Silence{});
  const Duration interval = std::chrono::milliseconds(silence.interval_ms);
  // Silence alone may be only the uplink's. Its ranks' connections or the job's progress must have stopped with it.
  const Verdict network = network_fault(it);
  const bool is_unanswered = network && network->host.empty();
  const bool stopped_with_it =
      hang != nullptr && hang->start_is_known() && failed - heard <= std::min<Duration>(interval, 1min) + dating_error;
  // A host whose own link is down loses every peer.
  const bool is_sure = network ? is_unanswered : stopped_with_it;
  Finding finding{
      .id = "host-silent",
      .confidence = is_sure ? Confidence::likely : Confidence::possible,
      .summary = fmt::format("{}, which held rank{} {}, {}", header->host, silence.ranks.size() == 1 ? "" : "s",
                             ranges_of(silence.ranks),
                             silence.restarted ? "went down and has booted again" : "has died or lost its network"),
      .advice =
          fmt::format("check {}: its power, its kernel log and its links. Run the job again without it.", header->host),
      .explains = {"network-fault", "rank-not-seen", "peer-connection-lost", "collective-timeout"},
      .host = header->host};
  finding.evidence.emplace_back(
      fmt::format("It sent a heartbeat every {}, and its last came {} {} the job {}.", format_duration(interval),
                  format_duration(std::chrono::abs(failed - heard)), heard <= failed ? "before" : "after",
                  hang != nullptr ? "was first seen to stand still" : "failed"));
  if (is_unanswered) finding.evidence.push_back(network->evidence.at(0));
  if (hang != nullptr) finding.evidence.push_back(evidence_on(it, hang->company_at(0)));
  if (!is_sure)
    finding.evidence.emplace_back(
        "Nothing shows that its ranks fell silent too, so perhaps only the service trace-gpu-uplink has stopped "
        "there.");
  std::vector<std::string> others;
  for (const auto& [time, other] : silent) {
    if (other != header) others.push_back(other->host);
  }
  if (!others.empty()) finding.evidence.emplace_back(fmt::format("Also silent: {}.", listed(others, 4)));
  return finding;
}

}  // namespace tracegpu::rules
