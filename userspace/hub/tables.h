// What an operator can list. The pages, their JSON and `trace-gpu list --fleet` all show these.
#pragma once

#include <map>
#include <span>

#include "hub/database.h"

namespace tracegpu {

struct Table {
  static constexpr std::size_t most_jobs = 100;

  std::string_view name;
  std::string_view title;
  std::string_view explanation;
  bool is_by_user = false;                // it can be limited to one user's jobs
  std::vector<std::string_view> filters;  // what it can be searched by
  std::vector<std::string_view> columns;  // those that people are shown; the JSON has more
  std::string_view sql;
};

struct Filters {
  std::map<std::string, std::string> typed;  // an empty value is none
  // Each is null unless the asker may see only those jobs.
  Json only_user;
  Json only_node;
};

std::span<const Table> all_tables();
// Both throw a usage error for what cannot be meant.
const Table& table_named(std::string_view name);
Json rows_of(Database& database, const Table& table, const Filters& filters);

}  // namespace tracegpu
