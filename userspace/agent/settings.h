// The agent's settings. One table serves the flags and the settings file.
#pragma once

#include <string>
#include <string_view>

#include "base/settings.h"
#include "capture/collector.h"
#include "examine/incident_command.h"
#include "knowledge/knowledge.h"
#include "wire/places.h"

namespace tracegpu {

inline constexpr char default_settings_file[] = "/etc/trace-gpu/agent.toml";

// Which deaths by SIGKILL are incidents. Each includes those before it.
enum class Kills {
  oom,
  jobs,  // of a process that has a rank or has loaded the CUDA driver
  all,
};

// Which jobs are watched for hangs.
enum class Hangs {
  off,
  ranks,  // those with a process that has a rank
  all,
};

struct StoreLimits {
  std::uint64_t size = 1 << 30;
  Duration age = std::chrono::days(30);
  std::size_t samples = 3;  // recordings of one signature
};

struct AgentSettings {
  std::string store = default_store;
  StoreLimits limits;
  ListenAddress listen{.port = 9464};
  std::string host;  // in place of the kernel's name for it, which in a pod is the pod's
  Kills kills = Kills::jobs;
  Hangs hangs = Hangs::ranks;
  Duration hang_after = std::chrono::minutes(5);
  std::optional<Duration> slow_after;
  bool snapshots = true;                         // users may ask for those of their own processes
  std::string known_failures_file;               // empty for the default one
  std::string uplink_user = "trace-gpu-uplink";  // only this user may read every job through the agent
  CommandOptions on_incident;
  std::uint64_t window_size = 32 << 20;
  CaptureOptions capture{.event_ring_size = 8 << 20, .failure_ring_size = 16 << 20};
};

// The table, which writes to `settings`.
std::vector<Setting> settings_of(AgentSettings& settings);

}  // namespace tracegpu
