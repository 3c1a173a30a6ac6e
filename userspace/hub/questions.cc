#include "hub/questions.h"

#include <fmt/core.h>

#include "hub/tables.h"

namespace tracegpu {
namespace {

// These are null where the asker is not limited.
Json only_user(const Asker& asker) { return asker.uid == 0 ? Json() : Json(asker.uid); }
Json only_node(const Asker& asker) { return asker.on_login_node ? Json() : Json(asker.node); }

constexpr std::string_view may_see = "($1::bigint is null or f.uid = $1) and ($2::text is null or $2 = any(f.hosts))";

// The latest part of a job of that name, preferably one that is running. Null if there is none.
Json holding_of(Database& database, const Asker& asker, const std::string& job) {
  const Json rows = database.query(
      "select uid, key, ended is null as is_running from holdings "
      "where names @> array[$3::text] and ($1::bigint is null or uid = $1) and ($2::text is null or host = $2) order "
      "by ended is null desc, started desc limit 1",
      {only_user(asker), only_node(asker), job});
  return rows.empty() ? Json() : rows[0];
}

Envelope no_such_job(const Asker& asker, const std::string& job) {
  const std::string where =
      asker.on_login_node ? "" : fmt::format(" that ran on {}, which is not one of its login_nodes", asker.node);
  return {{{"state", "not-seen"},
           {"why", fmt::format("the hub knows no job {}{}{}", job, asker.uid == 0 ? "" : " of yours", where)}}};
}

Envelope state_of(Database& database, const Asker& asker, const Json& failure) {
  const Json rows = database.query(
      fmt::format("select id as failure, case when due is null then 'ready' else 'gathering' end as state, cause, "
                  "summary, host, coalesce(notes, '[]') as notes, "
                  "(select coalesce(json_agg(json_build_array(r.id, parts, r.host) order by place), '[]') "
                  " from jsonb_array_elements(used) with ordinality as u(id, place) join recordings r on r.id = "
                  "u.id::bigint) as recordings "
                  "from failures f left join verdicts on failure = id where id = $3 and {}",
                  may_see),
      {only_user(asker), only_node(asker), failure});
  return rows.empty() ? refusal("the hub has no such failure") : Envelope{rows[0]};
}

Envelope find_job(Database& database, const Asker& asker, const std::string& job, const Json& since) {
  const Json failed = database.query(
      fmt::format(
          "with named as materialized (select * from failures where names @> array[$3::text]) "
          "select id from named f where is_listed and time >= to_timestamp($4) and {} order by time desc limit 1",
          may_see),
      {only_user(asker), only_node(asker), job, since});
  if (!failed.empty()) return state_of(database, asker, failed[0].at("id"));
  const Json holding = holding_of(database, asker, job);
  if (holding.is_null()) return no_such_job(asker, job);
  const bool is_running = holding.at("is_running");
  return {{{"state", is_running ? "running" : "ended"},
           {"why", fmt::format("job {} {}, and no node has reported a failure of it", job,
                               is_running ? "is running" : "has ended")}}};
}

Envelope begin_snapshot(Database& database, const Asker& asker, const std::string& job, double seconds) {
  constexpr int most_in_a_minute = 6;
  const Json holding = holding_of(database, asker, job);
  if (holding.is_null() || holding.at("is_running") == false) return no_such_job(asker, job + " that is running");
  const Json made = database.query(
      "insert into failures (uid, key, time, started, is_listed, snapshot_seconds, names, hosts) "
      "select $1, $2, now(), now(), false, $3, '{}', array[$4::text] "
      "where (select count(*) from failures where uid = $1 and time > now() - interval '1 min' and snapshot_seconds is "
      "not null) < $5 returning id",
      {holding.at("uid"), holding.at("key"), std::clamp(seconds, 0.0, 30.0), asker.node, most_in_a_minute});
  return made.empty() ? refusal("you have asked for too many snapshots; try again in a minute")
                      : state_of(database, asker, made[0].at("id"));
}

}  // namespace

Envelope answer_question(Database& database, const Asker& asker, const Json& question) {
  const std::string type = question.at("type");
  if (type == "job") return find_job(database, asker, question.at("job"), question.value("since", 0.0));
  if (type == "snapshot") return begin_snapshot(database, asker, question.at("job"), question.at("seconds"));
  if (type == "failure") return state_of(database, asker, question.at("failure"));
  if (type == "part") {
    std::string bytes =
        database.bytes(fmt::format("select bytes from recording_parts join recordings r on r.id = recording join "
                                   "failures f on f.id = r.failure where recording = $3 and part = $4 and {}",
                                   may_see),
                       {only_user(asker), only_node(asker), question.at("recording"), question.at("part")});
    return bytes.empty() ? refusal("the hub has no such recording") : Envelope{.body = std::move(bytes)};
  }
  const Table& table = table_named(question.at("table").get<std::string>());
  if (!asker.on_login_node && table.name != "jobs")
    return refusal(fmt::format("only the hub's login_nodes may list {}, and {} is not one", table.name, asker.node));
  if (asker.uid != 0 && !table.is_by_user)
    return refusal(fmt::format("the list of {} is of every user's jobs, and needs sudo", table.name));
  Filters filters{question.at("filters")};
  filters.only_user = only_user(asker);
  filters.only_node = only_node(asker);
  return {{{"columns", table.columns}}, rows_of(database, table, filters).dump()};
}

}  // namespace tracegpu
