#include "hub/judge.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/text.h"
#include "hub/join/sandbox.h"
#include "phrases/threads.h"
#include "recording/writer.h"
#include "render/json/report.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// In seconds. The other nodes' own incidents mostly come within the first, and a node that is alive and has not
// answered by the last is given up on. What it sends later still revises the verdict.
constexpr double request_delay = 1, longest_gathering = 90;
constexpr double look_span = 3;

Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

std::vector<std::string> nodes_in_state(const Json& nodes, std::string_view state) {
  std::vector<std::string> names;
  for (const Json& node : nodes) {
    if (node.at("state") == state) names.push_back(node.at("host"));
  }
  return names;
}

Json recording_of_silence(const Json& node) {
  const Header header{
      .host = node.at("host"),
      .target = "a silent host",
      .wall_clock_ns = from_seconds(node.at("last_seen")).count(),
      .silence = Silence{node.at("ranks"), static_cast<std::uint32_t>(from_seconds(node.at("beat")) / 1ms),
                         node.at("restarted")}};
  std::vector<std::uint8_t> bytes;
  RecordingWriter writer(header, [&](std::string_view frame) {
    bytes.insert(bytes.end(), frame.begin(), frame.end());
    return true;
  });
  writer.add({.what = TraceEnded{"silence"}});
  writer.flush();
  return Json::binary(std::move(bytes));
}

// Silence is a recording like any other, so a report on the downloaded files gives the same verdict.
void record_silence(Database& database, const Json& id, const Json& nodes) {
  Json names = Json::array();
  for (const Json& node : nodes) {
    if (node.at("state") != "silent") continue;
    const std::string name =
        node.at("host").get<std::string>() + (node.at("restarted") == true ? " restarted" : " silent");
    names.push_back(name);
    database.query(R"(select take_part($1, $2, 'silence', $3, '{"parts": 1, "part": 0}', $4))",
                   {id, node.at("host"), name, recording_of_silence(node)});
  }
  database.query("delete from recordings where failure = $1 and kind = 'silence' and not $2::jsonb ? name",
                 {id, names});
}

// What the verdict could not see, in sentences.
Json notes_on_nodes(Database& database, const Json& id, const Json& nodes) {
  Json notes = Json::array();
  for (const auto& [state, words] : {std::pair("awaited", "No evidence has come from {} yet."),
                                     {"gone", "Nothing is being heard from the uplink of {}."}}) {
    if (const auto names = nodes_in_state(nodes, state); !names.empty())
      notes.push_back(fmt::format(fmt::runtime(words), listed(names, 4)));
  }
  for (const Json& row : database.query("select trouble, json_agg(host) as hosts from requests where failure = $1 and "
                                        "trouble is not null group by 1 limit 4",
                                        {id}))
    notes.push_back(fmt::format("No evidence could be had from {}: {}.", listed(row.at("hosts"), 4),
                                row.at("trouble").get<std::string>()));
  return notes;
}

}  // namespace

Judge::Judge(Hub& hub) : hub_(hub) {
  if (!hub.settings.on_incident.command.empty()) command_.emplace(hub.settings.on_incident, User{});
}

void Judge::finish_commands() {
  mutex_.lock();
  if (!command_) return;
  command_->end_by(Clock::now() + 8s);
  command_->wait_until_idle();
}

Duration Judge::step(Database& database) {
  // Until the heartbeats are being heard and saved, no node can be told from a silent one.
  if (!hub_.broker.connected_since() || hub_.heard_until == 0) return 200ms;
  std::unique_lock lock(mutex_);
  const Json due = database.query(
      "select id, uid, key, changes, settled, snapshot_seconds, date_part('epoch', started) as started, "
      "date_part('epoch', now() - received) as age, "
      "exists (select from incidents where failure = id and kind = 'hang') as stands_still "
      "from failures where due <= now() and not $1::jsonb @> to_jsonb(id) order by due limit 1",
      {busy_});
  if (due.empty()) return 100ms;
  const std::int64_t id = due[0].at("id");
  busy_.insert(id);
  lock.unlock();
  const std::shared_ptr<void> release(nullptr, [&](void* /*nothing*/) {
    const std::lock_guard later(mutex_);
    busy_.erase(id);
  });
  try {
    judge(database, due[0]);
  } catch (const BadData& bad) {
    // It would come first again, and hold up every other job.
    say(fmt::format("failure {} keeps the verdict that it has: {}", id, bad.what()));
    database.query("update failures set due = null, settled = true where id = $1", {id});
  }
  return {};
}

void Judge::judge(Database& database, const Json& failure) {
  const Json& id = failure.at("id");
  const double listening = wall_seconds(hub_.broker.connected_since().value_or(Clock::now()));
  const Json nodes = database.query("select * from nodes_of($1, to_timestamp($2), to_timestamp($3)) order by host",
                                    {id, hub_.heard_until.load(), listening});
  const std::vector<std::string> awaited = nodes_in_state(nodes, "awaited");
  const double age = failure.at("age");
  const bool is_snapshot = !failure.at("snapshot_seconds").is_null();
  if (age >= request_delay || is_snapshot) request_evidence(database, failure, awaited);

  const auto postpone = [&](double seconds) {
    database.query("update failures set due = now() + make_interval(secs => $2) where id = $1", {id, seconds});
  };
  // The other nodes' word that they hold a part of it may still be on its way, as after an outage.
  const bool is_early = !failure.at("key").is_null() && (age < request_delay || wall_seconds() - listening < 5);
  const bool is_arriving =
      !database.query("select from recordings where failure = $1 and kind = 'incident' and missing > 0", {id}).empty();
  const bool has_time = std::min(age, wall_seconds() - listening) < longest_gathering && failure.at("settled") == false;
  if (has_time && (is_early || is_arriving || !awaited.empty())) return postpone(0.25);

  const Json used = conclude(database, failure, nodes);
  if (!announce(database, id, used)) return postpone(1);
  // A node that has come back is asked until it answers, and whatever has come meanwhile is judged again.
  database.query(
      "update failures set due = case when changes <> $2 then now() when $3 then now() + interval '3 s' end where id = "
      "$1",
      {id, failure.at("changes"), !awaited.empty() && !is_snapshot && failure.at("settled") == true && age < 3600});
}

void Judge::request_evidence(Database& database, const Json& failure, const Json& awaited) {
  if (awaited.empty()) return;
  const Json& asked_span = failure.at("snapshot_seconds");
  const Json look = !asked_span.is_null()                ? Json("snapshot")
                    : failure.at("stands_still") == true ? Json("standstill")
                                                         : Json();
  const Envelope request{{{"type", "gather"},
                          {"failure", failure.at("id")},
                          {"uid", failure.at("uid")},
                          {"key", failure.at("key")},
                          {"since", failure.at("started")},
                          {"look", look},
                          {"span", asked_span.is_null() ? Json(look_span) : asked_span}}};
  const Json due = database.query(
      "insert into requests (failure, host) select $1, unnest(texts($2)) on conflict (failure, host) do update set "
      "sent = now() "
      "where requests.sent < now() - interval '3 s' returning host",
      {failure.at("id"), awaited});
  for (const Json& row : due) hub_.broker.publish(down_subject, row.at("host").get<std::string>(), request);
}

// Returns the recordings that the verdict rests on.
Json Judge::conclude(Database& database, const Json& failure, const Json& nodes) {
  const Json& id = failure.at("id");
  record_silence(database, id, nodes);
  const Json state = database
                         .query(
                             "select (select coalesce(jsonb_agg(id order by kind <> 'incident', host, id), '[]') from "
                             "recordings where failure = $1 and missing = 0) as offered, "
                             "v.offered as earlier, v.used from (select) one left join verdicts v on failure = $1",
                             {id})
                         .at(0);
  const Json& offered = state.at("offered");
  if (offered == state.at("earlier")) return state.at("used");

  Envelope joined{{{"used", Json::array()}, {"notes", Json::array()}, {"verdict", nullptr}}};
  try {
    if (!offered.empty()) joined = join_recordings(database, hub_.settings, offered, "text");
    hub_.joined++;
  } catch (const JoinFailed& failed) {
    joined.head["notes"].push_back(fmt::format("This is one node's verdict, because {}.", failed.what()));
  }
  Json& notes = joined.head["notes"];
  hub_.unreadable += notes.size();
  // With nothing left out, a job in whose recordings no failure is left was only waiting for a rank that was at work.
  const bool is_complete = notes.empty() && !offered.empty();
  for (const Json& note : notes_on_nodes(database, id, nodes)) notes.push_back(note);
  Json names = Json::array();
  for (const Json& node : nodes) names.push_back(node.at("host"));
  database.query("select give_verdict($1, $2, $3, $4, $5, $6)",
                 {id, offered, joined.head, valid_utf8(shortened(joined.body, 256 << 10)), names, is_complete});
  return joined.head.at("used");
}

// False if the command cannot be run yet. A kill of the hub between the mark and the command loses that one run, which
// is better than to requeue a job twice.
bool Judge::announce(Database& database, const Json& id, const Json& used) {
  // What a node had in its store before the hub first heard of it is history.
  const Json rows = database.query(
      "select j.*, f.time > (select min(first_seen) from boots where host = j.host) - interval '1 min' as is_news "
      "from failed_jobs j join failures f using (id) where id = $1 and not announced",
      {id});
  if (rows.empty()) return true;
  Json verdict = rows[0];
  const bool runs = command_ && verdict.at("is_news") != false;
  verdict.erase("is_news");
  if (runs && !command_->has_room()) return false;
  std::string report = json_report({});
  try {
    if (runs && !used.empty()) report = join_recordings(database, hub_.settings, used, "json").body;
  } catch (const JoinFailed& failed) {
    say(fmt::format("--on-incident gets an empty report, because {}", failed.what()));
  }
  const auto text = [&](const char* key) {
    const Json& value = verdict.at(key);
    return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
  };
  const std::lock_guard lock(mutex_);
  if (runs && !command_->has_room()) return false;
  database.query("update failures set announced = true where id = $1", {id});
  if (runs) {
    command_->post(std::move(report), {{"JOB", text("job")},
                                       {"PID", text("pid")},
                                       {"KIND", text("kind")},
                                       {"BLAME", text("blame")},
                                       {"BLAMED_HOST", text("blamed_host")},
                                       {"ACTION", text("action")},
                                       {"ROOT", verdict.at("root").is_null() ? "unknown" : text("root")},
                                       {"HOST", text("host")},
                                       {"UID", text("uid")}});
  }
  write_all(STDOUT_FILENO, verdict.dump(-1, ' ', true) + "\n");
  return true;
}

}  // namespace tracegpu
