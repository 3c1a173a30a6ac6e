// The subcommands that read a store.
#pragma once

#include <map>
#include "agent/store/query.h"

namespace tracegpu {

struct ListOptions {
  Query query;
  bool json = false;
  bool all = false;   // a row for each incident, and not for each signature
  std::string fleet;  // one of the hub's tables, in place of the store
  std::map<std::string, std::string> fleet_filters;
};

// The first row is the heading.
void print_table(std::vector<std::vector<std::string>> rows);

// Returns the exit status, or throws an Error.
int run_list(const ListOptions& options);

// Those that match and have a recording, newest first. Throws if there is none, unless the agent has seen the job and
// it has had no incident.
std::vector<Occurrence> recorded_occurrences(const Query& query);

// The recordings that a command line names. A word that is no file is looked up in the store, and no word at all means
// the newest incident there.
std::vector<std::string> find_recordings(const std::vector<std::string>& words, const Query& query);

}  // namespace tracegpu
