#include "hub/tables.h"

#include <fmt/format.h>

#include "agent/store/query.h"
#include "base/text.h"
#include "hub/hub.h"

namespace tracegpu {
namespace {

// Each statement has the filters as $1, and the span of time as $2 and $3. PostgreSQL plans it with their values known.
// It takes a name in an array to be common, and would walk all jobs in order of time but for the inner selects.
constexpr std::string_view jobs_sql = R"(
  select j.* from failed_jobs j join failures f using (id) where id = any(array(
    select id from failures
    where is_listed and time >= to_timestamp($2) and time < to_timestamp($3)
      and ($1::jsonb ->> 'only_user' is null or uid = ($1 ->> 'only_user')::bigint)
      and ($1 ->> 'only_node' is null or hosts @> array[$1 ->> 'only_node'])
      and ($1 ->> 'before' is null or (time, id) < (select time, id from failures where id = substring($1 ->> 'before', '^[0-9]{1,18}$')::bigint))
      and ($1 ->> 'job' is null or id = any(array(select id from failures where names @> array[$1 ->> 'job'])))
      and ($1 ->> 'user' is null or user_name = $1 ->> 'user' or uid = substring($1 ->> 'user', '^[0-9]{1,10}$')::bigint)
      and ($1 ->> 'node' is null or id = any(array(select id from failures where hosts @> array[$1 ->> 'node'])))
      and ($1 ->> 'cause' is null or cause = $1 ->> 'cause' or signature = $1 ->> 'cause' and settled)
      and ($1 ->> 'blame' is null or blame = $1 ->> 'blame' and settled)
    order by time desc, id desc limit 100))
  order by f.time desc, id desc)";
constexpr std::string_view causes_sql =
    "select * from causes_between(to_timestamp($2), to_timestamp($3), ($1::jsonb ->> 'only_user')::bigint)";
constexpr std::string_view nodes_sql =
    "select * from nodes_between(to_timestamp($2), to_timestamp($3)) where $1::jsonb is not null";
constexpr std::string_view gpus_sql =
    "select * from nodes_between(to_timestamp($2), to_timestamp($3), true) where $1::jsonb is not null";
constexpr std::string_view agents_sql = R"(
  select * from agents where case when $1::jsonb ? 'node' then node = $1 ->> 'node' else state <> 'ok' end
    and last_seen >= to_timestamp($2) and last_seen < to_timestamp($3) + interval '1 min'
  order by state = 'stopped', last_seen desc limit 1000)";

constexpr std::string_view how_nodes_rank =
    "Those that were to blame for a failed job, with any that failed several users first. One user's jobs that failed "
    "in one "
    "way are counted once, so a crash loop raises no node. The score is that count for each 1,000 hours that jobs ran "
    "there. "
    "Most nodes here will not fail again: look before you drain one.";

WallTime time_named(const Json& filters, const char* name, WallTime otherwise) {
  if (!filters.contains(name)) return otherwise;
  const std::string typed = filters.at(name);
  const auto time = parse_since(typed, std::chrono::system_clock::now());
  if (!time)
    throw Error(ExitStatus::usage,
                fmt::format("{}: \"{}\" is not a time such as 2h, yesterday or 2026-03-01 09:30 UTC", name, typed));
  return *time;
}

}  // namespace

std::span<const Table> all_tables() {
  static const Table tables[] = {
      {"jobs",
       "Failed jobs",
       "One verdict for each job, newest first.",
       true,
       {"job", "user", "node", "cause", "blame", "since", "until"},
       {"time", "job", "user", "nodes", "host", "rank", "cause", "blame", "action", "summary"},
       jobs_sql},
      {"causes",
       "Causes",
       "Failed jobs with the same signature, costliest first. A job's node-hours are all those from its start to its "
       "failure, whatever its checkpoints saved.",
       true,
       {"since", "until"},
       {"signature", "cause", "blame", "jobs", "node_hours", "first_seen", "last_seen", "plot", "summary"},
       causes_sql},
      {"nodes",
       "Nodes",
       how_nodes_rank,
       false,
       {"since", "until"},
       {"node", "score", "users", "counted", "jobs", "job_hours", "causes", "last_seen"},
       nodes_sql},
      {"gpus",
       "GPUs",
       how_nodes_rank,
       false,
       {"since", "until"},
       {"node", "gpu", "score", "users", "counted", "jobs", "job_hours", "causes", "last_seen"},
       gpus_sql},
      {"agents",
       "Agents",
       "Nodes that are silent or stopped, whose agent has gone, or that have lost events in the last hour.",
       false,
       {"node", "since"},
       {"node", "state", "last_seen", "lost_events", "last_loss"},
       agents_sql}};
  return tables;
}

const Table& table_named(std::string_view name) {
  const auto table = std::ranges::find(all_tables(), name, &Table::name);
  if (table == all_tables().end())
    throw Error(ExitStatus::usage, fmt::format("\"{}\" is not jobs, causes, nodes, gpus or agents", name));
  return *table;
}

Json rows_of(Database& database, const Table& table, const Filters& filters) {
  Json given{{"only_user", filters.only_user}, {"only_node", filters.only_node}};
  for (const auto& [name, value] : filters.typed) {
    const std::size_t start = value.find_first_not_of(' ');
    if (start == std::string::npos) continue;
    if (std::ranges::count(table.filters, name) == 0 && name != "before")
      throw Error(ExitStatus::usage, fmt::format("{} cannot be searched by {}, only by {}", table.name, name,
                                                 fmt::join(table.filters, ", ")));
    given[name] = printable(value.substr(start, value.find_last_not_of(' ') + 1 - start));
  }
  // A node's clock may be a little ahead. A list of jobs has no use for a start, and a sum has.
  const WallTime now = std::chrono::system_clock::now();
  const WallTime until = time_named(given, "until", now + std::chrono::minutes(1));
  const WallTime since = time_named(given, "since", table.name == "jobs" ? WallTime{} : until - std::chrono::days(28));
  if (until - since < std::chrono::seconds(1)) throw Error(ExitStatus::usage, "since must be earlier than until");
  return database.query(std::string(table.sql),
                        {given, seconds_of(since.time_since_epoch()), seconds_of(until.time_since_epoch())});
}

}  // namespace tracegpu
