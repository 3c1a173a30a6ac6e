#include "cli/ask_hub.h"

#include <fmt/chrono.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "base/text.h"
#include "cli/wait_for_agent.h"
#include "examine/console.h"
#include "wire/message.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;
using Head = Envelope::Head;

std::optional<Envelope> ask_hub(const std::string& store, const Head& question) {
  std::optional<Envelope> answer = ask_in_folder(uplink_folder(store), socket_for_users, {question}, 15s);
  return answer ? std::optional(unless_refused(std::move(*answer))) : std::nullopt;
}

Envelope ask_hub_again(const std::string& store, const Head& question) {
  std::optional<Envelope> answer = ask_hub(store, question);
  if (!answer)
    throw Error(
        ExitStatus::failed,
        fmt::format("no uplink answers at {}/{}; a fleet needs one on each node, and --store names another place",
                    uplink_folder(store), socket_for_users));
  return std::move(*answer);
}

std::string text_in(const Head& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "-" : value.dump();
}

// Waits for the nodes' evidence, and fetches it.
JobRecordings fetch(const std::string& store, Head state, Duration wait) {
  const Time began = Clock::now();
  for (bool said = false; state.at("state") != "ready" && Clock::now() - began < wait;) {
    if (Clock::now() - began > 6s && !std::exchange(said, true))
      say(fmt::format("waiting up to {} for the job's other nodes", format_duration(wait)));
    std::this_thread::sleep_for(200ms);
    state = ask_hub_again(store, {{"type", "failure"}, {"failure", state.at("failure")}}).head;
  }
  for (const Head& note : state.at("notes")) say(text_in(note));
  if (state.at("recordings").empty()) {
    throw Error(ExitStatus::failed,
                state.at("state") != "ready" ? "the hub is still gathering the job's evidence"
                : state.at("host").is_null()
                    ? "no node has sent a recording"
                    : fmt::format("the hub keeps no recording of the job, which failed on {}: {} [{}]",
                                  text_in(state.at("host")), text_in(state.at("summary")), text_in(state.at("cause"))));
  }
  JobRecordings recordings{Fd(memfd_create("job", MFD_CLOEXEC))};
  for (const Head& each : state.at("recordings")) {
    for (int part = 0; part < each.at(1); part++) {
      if (!write_all(recordings.file.get(),
                     ask_hub_again(store, {{"type", "part"}, {"recording", each.at(0)}, {"part", part}}).body))
        throw Error(ExitStatus::failed, "cannot hold the job's recordings: " + reason());
    }
  }
  return recordings;
}

bool has_agent_store(const std::string& store) { return access(store.c_str(), F_OK) == 0; }

// A node that has a store may know what the hub does not.
std::nullopt_t leave_to_this_node(const std::string& store, const std::string& why) {
  if (!has_agent_store(store)) throw Error(ExitStatus::failed, why);
  say(why + "; what follows is of this node alone");
  return std::nullopt;
}

}  // namespace

std::string JobRecordings::path() const { return fmt::format("/proc/self/fd/{}", file.get()); }

std::optional<JobRecordings> failure_from_hub(const Query& query) {
  // A failure takes a few seconds to reach the hub, and the last line of a batch script asks at once.
  constexpr Duration time_to_arrive = 5s;
  const Head question{
      {"type", "job"},
      {"job", query.job},
      {"since", std::chrono::duration<double>(query.since.value_or(WallTime{}).time_since_epoch()).count()}};
  if (query.job.empty() || query.pid || !query.name.empty()) return std::nullopt;
  try {
    std::optional<Envelope> answer = ask_hub(query.store, question);
    if (!answer) return std::nullopt;
    const auto may_yet_fail = [&] {
      return answer->head.at("state") == "running" || answer->head.at("state") == "ended";
    };
    if (may_yet_fail()) wait_for_agent(query);
    for (const Time end = Clock::now() + std::min(query.wait, time_to_arrive); may_yet_fail() && Clock::now() < end;) {
      std::this_thread::sleep_for(250ms);
      answer = ask_hub_again(query.store, question);
    }
    if (answer->head.contains("why")) throw Error(ExitStatus::failed, answer->head.at("why"));
    return fetch(query.store, answer->head, query.wait);
  } catch (const Error& error) {
    return leave_to_this_node(query.store, error.what());
  }
}

std::optional<JobRecordings> snapshot_from_hub(const std::string& store, const std::string& job, Duration span) {
  try {
    const std::optional<Envelope> answer =
        ask_hub(store, {{"type", "snapshot"}, {"job", job}, {"seconds", std::chrono::duration<double>(span).count()}});
    if (!answer) return std::nullopt;
    if (answer->head.contains("why")) throw Error(ExitStatus::failed, answer->head.at("why"));
    return fetch(store, answer->head, span + 100s);
  } catch (const Error& error) {
    return leave_to_this_node(store, error.what());
  }
}

int run_fleet_list(const ListOptions& options) {
  const Query& query = options.query;
  if (query.pid || !query.name.empty() || !query.match.empty())
    throw Error(ExitStatus::usage, "--fleet is searched with --job, --user, --node, --cause, --blame and --since");
  Head filters = options.fleet_filters;
  filters["job"] = query.job;
  if (query.since)
    filters["since"] = fmt::format("{:%F %T} UTC", fmt::gmtime(std::chrono::system_clock::to_time_t(*query.since)));
  const Envelope answer =
      ask_hub_again(query.store, {{"type", "table"}, {"table", options.fleet}, {"filters", filters}});
  const Head rows = Head::parse(answer.body);
  if (options.json) {
    print(Head{{options.fleet, rows}}.dump(2, ' ', true) + "\n");
  } else if (rows.empty()) {
    say("the hub has no such " + options.fleet);
  } else {
    std::vector<std::vector<std::string>> table(rows.size() + 1);
    for (const std::string column : answer.head.at("columns")) {
      if (column == "plot") continue;
      std::ranges::transform(column, std::back_inserter(table[0].emplace_back()),
                             [](unsigned char c) { return c == '_' ? ' ' : std::toupper(c); });
      for (std::size_t i = 0; i < rows.size(); i++)
        table[i + 1].push_back(shortened(text_in(rows[i].at(column)), options.all ? 2048 : 80));
    }
    print_table(std::move(table));
  }
  return 0;
}

void exec_service(std::vector<std::string> arguments) {
  const std::string name = "trace-gpu-" + arguments.at(0);
  arguments[0] = name;
  std::error_code ignored;
  execv((std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / name).c_str(),
        pointers_to(arguments).data());
  execvp(name.c_str(), pointers_to(arguments).data());
  throw Error(ExitStatus::command_not_found,
              fmt::format("cannot run {0}: {1}; it is in the package {0}", name, reason()));
}

}  // namespace tracegpu
