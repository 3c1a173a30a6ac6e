// The hub's settings.
#pragma once

#include "examine/incident_command.h"
#include "fleet/broker.h"
#include "incidents/job/ranks.h"

namespace tracegpu {

struct HubSettings {
  BrokerSettings broker;
  std::string database = "dbname=trace-gpu";
  ListenAddress listen{.port = 9465};
  std::string password_file = "/etc/trace-gpu/hub/password";
  std::vector<std::string> login_nodes;  // patterns, as for a shell
  Duration keep_age = std::chrono::days(90);
  std::uint64_t keep_size = std::uint64_t{50} << 30;
  std::uint64_t join_memory = std::uint64_t{4} << 30;
  Duration clock_error = default_clock_error;
  std::string known_failures_file;
  CommandOptions on_incident;

  bool is_login_node(const std::string& node) const;
};

// The table, which writes to `settings`.
std::vector<Setting> settings_of(HubSettings& settings);

}  // namespace tracegpu
