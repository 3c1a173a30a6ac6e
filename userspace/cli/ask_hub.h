// The commands that see a whole job, or the whole fleet, through this node's uplink.
#pragma once

#include "agent/store/query.h"
#include "base/handles.h"
#include "cli/list.h"

namespace tracegpu {

// The recordings of all a job's nodes, as one file in memory.
struct JobRecordings {
  Fd file;
  std::string path() const;
};

// Each gives none if there is no uplink, or if the hub has nothing and this node might. Each throws if neither can
// have.
std::optional<JobRecordings> failure_from_hub(const Query& query);
std::optional<JobRecordings> snapshot_from_hub(const std::string& store, const std::string& job, Duration span);

// trace-gpu list --fleet
int run_fleet_list(const ListOptions& options);

// Becomes trace-gpu-uplink or trace-gpu-hub. They are programs of their own, so that the agent, which is root, loads no
// client of NATS or PostgreSQL.
[[noreturn]] void exec_service(std::vector<std::string> arguments);

}  // namespace tracegpu
