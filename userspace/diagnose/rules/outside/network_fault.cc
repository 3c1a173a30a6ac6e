// The job waited for the network or lost it, and a link that it uses is at fault.
#include <set>
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"

#include "diagnose/hang_evidence.h"
#include "incidents/endings/complaint.h"
#include "phrases/threads.h"

namespace tracegpu::rules {
namespace {

// A process that took part in the failure, as it was last seen.
struct NetworkUser {
  const Timeline* timeline;
  const Process* process;
  const Look* look;  // null if there was none
};

std::vector<NetworkUser> users_of_network(const Case& it) {
  std::vector<NetworkUser> users;
  if (const auto* hang = std::get_if<Hang>(&it.incident.what)) {
    // A rank that waits for anything else holds up the job, however the network is.
    if (!hang->end().awaits_ranks() && hang->end().obstacle != Obstacle::peer) return users;
    for (const Waiter& waiter : hang->graph->waiters) {
      if (waiter.is_main() &&
          (waiter.process == hang->end().process || (hang->end().awaits_ranks() && waiter.process->program.rank)))
        users.push_back({waiter.timeline, waiter.process, waiter.look});
    }
    return users;
  }
  const Complaint complaint = complaint_of(it.incident);
  if (blames_a_peer(complaint) || complaint == Complaint::lost_connection ||
      is_known_as(Role::fabric_error, words_of(it.incident))) {
    const auto& looks = it.process.looks;
    users.push_back({&it.timeline, &it.process, looks.empty() ? nullptr : looks.back().get()});
  }
  return users;
}

// The second port of an adapter is often down, with no cable in it.
bool is_faulty(const FabricPort& port, const FabricState& all) {
  const auto keeps_device_up = [&](const FabricPort& other) { return other.device == port.device && other.is_active; };
  const auto is_fault = [](const CounterRise& rise) { return is_known_as(Role::link_fault, rise.name); };
  return std::ranges::any_of(port.rises, is_fault) ||
         (!port.is_active && (port.was_active == true || std::ranges::none_of(all.ports, keeps_device_up)));
}

}  // namespace

Verdict network_fault(const Case& it) {
  constexpr std::uint32_t telling_backoff = 3;
  std::set<std::string> faults, hosts;
  std::map<std::string, std::pair<std::size_t, const SocketState*>> unanswered;  // by the two hosts
  for (const auto& [timeline, process, look] : users_of_network(it)) {
    const std::string& host = timeline->header().host;
    const std::size_t known = faults.size();
    for (const FabricPort& port : process->fabric.value_or(FabricState{}).ports) {
      if (process->fabric && is_faulty(port, *process->fabric))
        faults.insert(fmt::format("on {}, {}", host, describe(port)));
    }
    for (const OpenFile& file : look != nullptr ? std::span(look->files) : std::span<const OpenFile>()) {
      if (!file.socket || file.socket->peer.empty()) continue;
      const SocketState& socket = *file.socket;
      if (socket.link_down) faults.insert(fmt::format("{} on {} has lost its link", socket.interface, host));
      if (socket.backoff < telling_backoff || socket.connecting) continue;
      auto& [count, example] =
          unanswered[fmt::format("from {} to {}", host, socket.peer.substr(0, socket.peer.rfind(':')))];
      count++;
      example = &socket;
    }
    if (faults.size() > known) hosts.insert(host);
  }
  if (faults.empty() && unanswered.empty()) return std::nullopt;
  Finding finding{.id = "network-fault",
                  .confidence = Confidence::likely,
                  .summary = listed({faults.begin(), faults.end()}, 3),
                  .advice = "check that link, its cable and its switch. The job itself may be fine.",
                  .explains = {"rank-not-seen", "deadlock", "collective-mismatch", "waits-for-peer", "waits-for-gpu",
                               "no-progress"},
                  .outranks_symptoms = true,
                  // Links that fail on several hosts at once point to a switch.
                  .host = hosts.size() == 1 ? *hosts.begin() : ""};
  for (const auto& [way, stuck] : unanswered) {
    if (finding.evidence.size() >= 3) break;
    finding.evidence.emplace_back(fmt::format(
        "No answer comes on {} {}. TCP has tried {} times in a row on one connection, with {} waiting to be delivered.",
        count_of(stuck.first, "connection"), way, stuck.second->backoff, format_size(stuck.second->unsent)));
  }
  if (faults.empty()) {
    finding.summary =
        fmt::format("nothing that is sent {} is acknowledged: the network between them, or that host, is down",
                    unanswered.begin()->first);
    finding.advice = "check that host, and then the network path to it.";
  }
  if (const auto* hang = std::get_if<Hang>(&it.incident.what)) {
    finding.evidence.push_back(evidence_on(it, hang->company_at(0)));
    return finding;
  }
  return outside_finding(it, std::move(finding));
}

}  // namespace tracegpu::rules
