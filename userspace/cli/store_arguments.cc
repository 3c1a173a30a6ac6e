#include "cli/store_arguments.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting_flags.h"
#include "base/text.h"

namespace tracegpu {

CLI::App* add_agent(CLI::App& app, SettingArguments& arguments) {
  CLI::App* agent = app.add_subcommand("agent", "Watch the whole host, and keep its incidents in a store");
  AgentSettings defaults;
  add_setting_flags(*agent, settings_of(defaults), arguments, default_settings_file);
  return agent;
}

void add_query(CLI::App& app, Query& query) {
  const auto set_since = [&](const std::string& text) {
    query.since = parse_since(text, std::chrono::system_clock::now());
    if (!query.since)
      throw Error(ExitStatus::usage,
                  fmt::format("--since: \"{}\" is not a time such as 2h, yesterday or 2026-03-01 09:30", text));
  };
  const auto set_wait = [&](const std::string& text) {
    const auto wait = parse_duration(text);
    if (!wait)
      throw Error(ExitStatus::usage, fmt::format("--wait: \"{}\" is not a duration such as 30s or 5min, or 0", text));
    query.wait = *wait;
  };
  const std::string group = "From the agent's store";
  app.add_option("--store", query.store, "Where it is (default /var/lib/trace-gpu)")->type_name("DIR")->group(group);
  app.add_option("--pid", query.pid, "Only this process")->type_name("PID")->group(group);
  app.add_option("--name", query.name, "Only processes of this name")->type_name("NAME")->group(group);
  app.add_option("--job", query.job, "Only this Slurm job, run id, pod uid or container")
      ->type_name("ID")
      ->group(group);
  app.add_option_function<std::string>("--since", set_since, "Only from then on: 2h, yesterday, 2026-03-01 09:30")
      ->type_name("TIME")
      ->group(group);
  app.add_option_function<std::string>("--wait", set_wait,
                                       "Wait this long at most for the agent to catch up (default 60s)")
      ->type_name("TIME")
      ->group(group);
}

CLI::App* add_collect(CLI::App& app, Query& query, std::string& folder) {
  const auto refuse_empty = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  CLI::App* command = app.add_subcommand("collect", "Copy a job's recordings out of the agent's store");
  command->add_option("-o,--output", folder, "The folder to copy them to, which the job's hosts may share")
      ->required()
      ->type_name("DIR")
      ->check(refuse_empty);
  add_query(*command, query);
  command->get_option("--job")->required()->check(refuse_empty);
  return command;
}

CLI::App* add_list(CLI::App& app, ListOptions& list) {
  CLI::App* command = app.add_subcommand("list", "List the incidents in the agent's store, newest first");
  command->add_option("MATCH", list.query.match, "A pid, a name, a job or a signature")->type_name("");
  command->add_flag("--json", list.json, "Print one JSON object");
  command->add_flag("--all", list.all, "A row for each incident, and not for each signature");
  add_query(*command, list.query);
  const std::string group = "From the fleet's hub";
  CLI::Option* fleet =
      command->add_option("--fleet", list.fleet, "List the fleet's jobs (default), causes, nodes, gpus or agents")
          ->expected(0, 1)
          ->default_str("jobs")
          ->type_name("WHAT")
          ->group(group);
  for (const auto& [name, help] : {std::pair("user", "Only this user's jobs"),
                                   {"node", "Only jobs that ran on this node"},
                                   {"cause", "Only this finding or signature"},
                                   {"blame", "Only this blame"}})
    command->add_option(fmt::format("--{}", name), list.fleet_filters[name], help)
        ->type_name("NAME")
        ->needs(fleet)
        ->group(group);
  return command;
}

}  // namespace tracegpu
