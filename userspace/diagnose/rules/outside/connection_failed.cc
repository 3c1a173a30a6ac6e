// The other end of a connection closed it, or was not listening.
//
// [peer-closed] The process at the other end of a TCP connection had closed it, or had ended.
// [connect-failed] A connection was refused, or had no answer.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/job/job.h"
#include "timeline/signals.h"

namespace tracegpu::rules {
namespace {

// What had become of the peer's socket by the time of the failure. Empty if it was still open.
std::string fate_of(const Case& it, const PlacedCall& peer, Time moment) {
  if (peer.closed <= moment) return "had closed it " + it.ago(peer.closed);
  if (peer.ended > moment || !peer.process->exit) return {};
  return fmt::format("had ended with {}, {}", describe_exit(*peer.process->exit), it.ago(peer.ended));
}

// A process that is failing closes its sockets on the way, and that failure is the cause.
bool was_failing(const PlacedCall& peer) {
  return ended_badly(*peer.process) && (peer.closed == Time::max() || peer.ended - peer.closed < 30s);
}

bool is_loopback(std::string_view endpoint) { return endpoint.starts_with("127.") || endpoint.starts_with("[::1]"); }

}  // namespace

Verdict peer_closed(const Case& it) {
  if (!failed_with(it, {ECONNRESET, EPIPE, end_of_stream}) || it.failed_call->peer.empty()) return std::nullopt;
  const OutsideCall& failed = *it.failed_call;
  // A reset takes the local address away, so the process's own record of the connection is asked for it.
  const auto own = std::find_if(it.process.calls.rbegin(), it.process.calls.rend(), [&](const OutsideCall& call) {
    return call.act == Act::connected && call.descriptor == failed.descriptor && call.peer == failed.peer &&
           call.time < failed.time;
  });
  const std::string& local = own != it.process.calls.rend() ? own->local : failed.local;
  std::vector<PlacedCall> peers = calls_on_all_hosts(it.timeline, it.incident, [&](const OutsideCall& act) {
    return act.act == Act::connected && act.local == failed.peer && act.peer == local;
  });
  std::erase_if(peers, [&](const PlacedCall& each) { return each.timeline != &it.timeline && is_loopback(local); });
  const std::string fate = peers.empty() ? "" : fate_of(it, peers.back(), failed.time + 50ms);
  if (fate.empty()) return std::nullopt;
  const PlacedCall& peer = peers.back();
  Finding finding{
      .id = "peer-closed",
      .confidence = Confidence::likely,
      .summary = fmt::format(
          "the other end of its connection was {}, which {}",
          peer.process == &it.process ? "the process itself" : name_of(peer, it.timeline, it.incident), fate),
      .evidence = {evidence_of(it, peer, "opened that end of the connection, " + peer.call->local)},
      .advice = "keep that process and its socket alive until its peers are done, or have this one reconnect."};
  // A rank that is still shutting down may yet turn out to have failed.
  finding.symptom = was_failing(peer) || (peer.process->program.rank && !ended_well(*peer.process));
  if (finding.symptom) finding.advice = "find out why that process closed the connection or ended.";
  if (finding.symptom && it.known) return std::nullopt;
  return outside_finding(it, std::move(finding));
}

Verdict connect_failed(const Case& it) {
  if (it.failed_call == nullptr || it.failed_call->name != "connect" || it.failed_call->peer.empty())
    return std::nullopt;
  const OutsideCall& failed = *it.failed_call;
  const std::string port = failed.peer.substr(failed.peer.rfind(':'));
  const bool was_refused = failed.error == ECONNREFUSED;
  Finding finding{
      .id = "connect-failed",
      .summary = (was_refused ? "nothing was listening on " : "it could not reach ") + failed.peer,
      .advice = was_refused
                    ? "check that this is the address that you meant, and that its server is running."
                    : "check that this is the address that you meant, and the route and the firewall on the way.",
      .symptom = true};
  for (const PlacedCall& each : calls_on_all_hosts(it.timeline, it.incident, [&](const OutsideCall& act) {
         return was_refused && act.act == Act::listened && act.local.ends_with(port);
       })) {
    const bool is_here = each.timeline == &it.timeline;
    // A server on all addresses is known to have had this one only if it is the loopback of the same host.
    const bool is_there = each.call->local == failed.peer ? is_here || !is_loopback(failed.peer)
                                                          : is_here && is_loopback(failed.peer) &&
                                                                may_be_same_endpoint(each.call->local, failed.peer);
    const std::string who =
        each.process == &it.process ? "the process itself" : name_of(each, it.timeline, it.incident);
    const std::string fate = fate_of(it, each, failed.time);
    if (is_there && each.time > failed.time) {
      finding.summary = fmt::format("it connected to {} before {} was listening there", failed.peer, who);
      finding.advice = "wait until the server is ready, or retry the connection.";
    } else if (is_there && !fate.empty()) {
      finding.summary = fmt::format("the server on {} was {}, which {}", failed.peer, who, fate);
      finding.advice = "keep the server running until its clients are done.";
    } else if (!is_there && fate.empty() && each.time < failed.time &&
               (is_loopback(each.call->local) || (!is_here && is_loopback(failed.peer)))) {
      finding.summary = fmt::format("it connected to {}, but {} listens on {}", failed.peer, who, each.call->local);
      finding.advice = "give both the same address. A host's name may stand for a loopback address in /etc/hosts.";
    } else {
      continue;
    }
    finding.evidence = {evidence_of(it, each, "began to listen on " + each.call->local)};
    finding.confidence = Confidence::likely;
    finding.symptom = was_failing(each) && !fate.empty();
  }
  return outside_finding(it, std::move(finding));
}

}  // namespace tracegpu::rules
