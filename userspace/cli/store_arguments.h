// The command line of `agent` and `list`, and the options that pick incidents from a store.
#pragma once

#include <CLI/CLI.hpp>

#include "agent/settings.h"
#include "cli/list.h"

namespace tracegpu {

CLI::App* add_agent(CLI::App& app, SettingArguments& arguments);
CLI::App* add_list(CLI::App& app, ListOptions& list);
CLI::App* add_collect(CLI::App& app, Query& query, std::string& folder);
void add_query(CLI::App& app, Query& query);

}  // namespace tracegpu
