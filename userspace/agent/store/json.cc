#include "agent/store/json.h"

#include <nlohmann/json.hpp>

namespace tracegpu {
namespace {

using Json = nlohmann::ordered_json;

constexpr int index_format = 1;

void each_text(auto& o, auto visit) {
  visit("host", o.host);
  visit("kind", o.kind);
  visit("signal", o.signal);
  visit("comm", o.comm);
  visit("finding", o.finding);
  visit("confidence", o.confidence);
  visit("summary", o.summary);
  visit("blame", o.blame);
  visit("action", o.action);
  visit("blamed_host", o.blamed_host);
  visit("blamed_gpu", o.blamed_gpu);
  visit("signature", o.signature);
  visit("user", o.user);
  visit("container", o.labels.container);
  visit("pod_uid", o.labels.pod_uid);
  visit("slurm_job", o.labels.slurm_job);
  visit("job_id", o.job_id);
  visit("job_key", o.job_key);
  visit("file", o.file);
}

double seconds(WallTime time) { return std::chrono::duration<double>(time.time_since_epoch()).count(); }

WallTime time_in(const Json& value) {
  const std::chrono::duration<double> since(std::clamp(value.get<double>(), 0.0, 9e9));
  return WallTime{std::chrono::duration_cast<Duration>(since)};
}

Json to_json(const Occurrence& occurrence) {
  Json json{{"time", seconds(occurrence.time)}, {"pid", occurrence.pid}};
  each_text(occurrence,
            [&](const char* key, const std::string& text) { json[key] = text.empty() ? Json() : Json(text); });
  json["root"] = occurrence.root ? Json(*occurrence.root) : Json();
  if (occurrence.ordinal != 0) json["ordinal"] = occurrence.ordinal;
  if (occurrence.process_started != WallTime{}) json["process_started"] = seconds(occurrence.process_started);
  json["uid"] = occurrence.uid;
  json["rank"] = occurrence.rank ? Json(*occurrence.rank) : Json();
  return json;
}

Occurrence occurrence_in(const Json& json) {
  Occurrence occurrence{.time = time_in(json.at("time")), .pid = json.at("pid"), .uid = json.at("uid")};
  each_text(occurrence, [&](const char* key, std::string& text) {
    if (const auto found = json.find(key); found != json.end() && !found->is_null()) text = *found;
  });
  if (!json.at("rank").is_null()) occurrence.rank = json.at("rank").get<int>();
  if (const Json root = json.value("root", Json()); !root.is_null()) occurrence.root = root.get<bool>();
  occurrence.process_started = time_in(json.value("process_started", Json(0)));
  occurrence.ordinal = json.value("ordinal", occurrence.ordinal);
  return occurrence;
}

Json to_json(const Group& group) {
  Json recent = Json::array();
  for (const Occurrence& occurrence : group.recent) recent.push_back(to_json(occurrence));
  return {{"signature", group.latest().signature},
          {"count", group.count},
          {"first", seconds(group.first)},
          {"last", seconds(group.latest().time)},
          {"incidents", std::move(recent)}};
}

// In ASCII, so that no name can act on a terminal.
std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string encode_index(const Group& group) {
  Json json{{"format", index_format}};
  json.update(to_json(group));
  if (!group.pages.empty()) json["pages"] = group.pages;
  return text_of(json);
}

std::optional<Group> decode_index(std::string_view text) {
  bool too_deep = false;
  const auto shallow = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    too_deep = too_deep || depth > 8;
    return !too_deep;
  };
  try {
    const Json json = Json::parse(text, shallow);
    if (too_deep || json.at("format") != index_format || json.at("incidents").empty()) return std::nullopt;
    Group group{json.at("count"), time_in(json.at("first")), {}};
    for (const Json& each : json.at("incidents")) group.recent.push_back(occurrence_in(each));
    group.pages = json.value("pages", group.pages);
    return group;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string log_line(const Occurrence& occurrence, std::uint64_t count, const std::string& error) {
  Json json = to_json(occurrence);
  json["count"] = count;
  json["error"] = error.empty() ? Json() : Json(error);
  return text_of(json);
}

std::string list_json(const std::vector<Group>& groups, std::string_view job_state) {
  Json list = Json::array();
  for (const Group& group : groups) list.emplace_back(to_json(group))["count_may_be_higher"] = group.may_have_more;
  return text_of({{"format", index_format},
                  {"job_state", job_state.empty() ? Json() : Json(job_state)},
                  {"groups", std::move(list)}},
                 2);
}

}  // namespace tracegpu
