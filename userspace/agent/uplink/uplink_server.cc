#include "agent/uplink/uplink_server.h"

#include <fmt/core.h>
#include <pwd.h>

#include <array>

#include "agent/requests/protocol.h"
#include "agent/store/json.h"
#include "agent/store/query.h"
#include "base/text.h"

namespace tracegpu {
namespace {

using Head = Envelope::Head;

double seconds_since_1970(WallTime time) { return std::chrono::duration<double>(time.time_since_epoch()).count(); }

Duration duration_in(const Head& seconds, Duration longest) {
  const std::chrono::duration<double> given(seconds.get<double>());
  return std::chrono::duration_cast<Duration>(std::clamp<std::chrono::duration<double>>(given, {}, longest));
}

// A group that has been evicted and comes again counts from 1 again.
std::string name_of(const Group& group) {
  return fmt::format("{}/{}/{}", group.latest().uid, group.latest().signature,
                     static_cast<std::int64_t>(seconds_since_1970(group.first)));
}

}  // namespace

UplinkServer::UplinkServer(const AgentSettings& settings, std::string host, Holdings& holdings, const Metrics& metrics,
                           Gatherer& gatherer)
    : settings_(settings),
      host_(std::move(host)),
      run_(std::to_string(std::chrono::system_clock::now().time_since_epoch().count())),
      holdings_(holdings),
      metrics_(metrics),
      gatherer_(gatherer),
      server_(
          settings.store, socket_for_uplink,
          [this](std::uint32_t /*user*/, const Envelope& question) { return answer(question.head); },
          [this](std::uint32_t user) { return reason_to_refuse(user); }) {}

UplinkServer::~UplinkServer() {
  stopping_ = true;
  holdings_.touch();
  gatherer_.stop();
}

// The name is looked up each time, so the uplink can be installed beside an agent that is running.
std::string UplinkServer::reason_to_refuse(std::uint32_t user) const {
  const std::string& name = settings_.uplink_user;
  if (user == 0 || parse_integer<std::uint32_t>(name) == user) return {};
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 4096> room;
  getpwnam_r(name.c_str(), &account, room.data(), room.size(), &found);
  if (found != nullptr && found->pw_uid == user) return {};
  return fmt::format("the agent's uplink_user is {}, and this is uid {}", name, user);
}

Envelope UplinkServer::answer(const Head& question) {
  const std::string type = question.at("type");
  if (stopping_) return refusal("the agent is stopping");
  if (type == "health") return {{{"lost_events", metrics_.losses()}}};
  if (type == "changes") return changes(question);
  if (type == "outbox") return outbox(question.at("sent"));
  if (type == "evidence") return evidence(question);
  return refusal("the agent does not know this question; is it of another version?");
}

Envelope UplinkServer::changes(const Head& question) const {
  const std::uint64_t since = question.at("agent") == run_ ? question.at("version").get<std::uint64_t>() : 0;
  const Holdings::Changes changes = holdings_.changes_since(since, std::chrono::minutes(1));
  Head list = Head::array();
  for (const JobHolding& each : changes.holdings) {
    list.push_back({{"serial", each.serial},
                    {"version", each.version},
                    {"uid", each.owner},
                    {"key", each.key},
                    {"names", each.names},
                    {"ranks", each.ranks},
                    {"started", seconds_since_1970(each.started)},
                    {"ended", each.ended ? Head(seconds_since_1970(*each.ended)) : Head()}});
  }
  return {{{"host", host_},
           {"agent", run_},
           {"version", changes.version},
           {"stored", changes.touches},
           {"holdings", std::move(list)}}};
}

// `sent` has, for each group, the ordinal of the last incident that the hub has stored. The answer has the next few,
// with their recordings one after another in its body, and what is still worth remembering of `sent`.
Envelope UplinkServer::outbox(const Head& sent) const {
  constexpr std::size_t most_incidents = 32, enough_bytes = 2 << 20;
  Envelope answer{{{"incidents", Head::array()}, {"sent", Head::object()}}};
  const auto ordinals = sent.get<std::map<std::string, std::uint64_t>>();
  for (Group& group : search_store({.store = settings_.store}).groups) {
    const std::string name = name_of(group);
    const std::uint64_t last = ordinals.contains(name) ? ordinals.at(name) : 0;
    if (last > 0) answer.head["sent"][name] = last;
    Head& incidents = answer.head["incidents"];
    std::ranges::sort(group.recent, {}, &Occurrence::ordinal);
    for (const Occurrence& each : group.recent) {
      if (each.ordinal <= last || incidents.size() == most_incidents || answer.body.size() > enough_bytes) continue;
      const bool fits = !each.file.empty() && answer.body.size() + each.size <= most_parts * part_size;
      const std::string recording = fits ? read_file(each.file).value_or("") : "";
      Head incident = Head::parse(log_line(each, each.ordinal, ""));
      incident.update({{"group", name}, {"names", each.job().as_typed()}, {"size", recording.size()}});
      incidents.push_back(std::move(incident));
      answer.body += recording;
    }
  }
  return answer;
}

Envelope UplinkServer::evidence(const Head& question) {
  const Head& look = question.at("look");
  if (look == "snapshot" && !settings_.snapshots) return refusal("this agent takes no snapshots");
  const EvidenceRequest request{
      question.at("uid"), question.at("key"), WallTime{duration_in(question.at("since"), std::chrono::years(200))},
      look.is_null() ? std::nullopt : std::optional(look == "snapshot" ? LookReason::asked : LookReason::stall),
      duration_in(question.at("span"), SnapshotRequest::longest)};
  Envelope answer{{{"sizes", Head::array()}}};
  for (const std::string& recording : gatherer_.request(request).get()) {
    if (answer.body.size() + recording.size() > most_parts * part_size) continue;
    answer.head["sizes"].push_back(recording.size());
    answer.body += recording;
  }
  return answer;
}

}  // namespace tracegpu
