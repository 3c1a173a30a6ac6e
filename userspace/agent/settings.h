// The agent's settings. One table serves the flags and the settings file.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "capture/collector.h"
#include "examine/incident_command.h"
#include "knowledge/knowledge.h"

namespace tracegpu {

inline constexpr char default_store[] = "/var/lib/trace-gpu";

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

struct ListenAddress {
  std::string host = "127.0.0.1";  // numeric; empty for no server
  std::uint16_t port = 9464;
};

struct AgentSettings {
  std::string store = default_store;
  StoreLimits limits;
  ListenAddress listen;
  std::string host;  // in place of the kernel's name for it, which in a pod is the pod's
  Kills kills = Kills::jobs;
  Hangs hangs = Hangs::ranks;
  Duration hang_after = std::chrono::minutes(5);
  bool snapshots = true;            // users may ask for those of their own processes
  std::string known_failures_file;  // empty for the default one
  CommandOptions on_incident;
  std::uint64_t window_size = 32 << 20;
  CaptureOptions capture{.event_ring_size = 8 << 20, .failure_ring_size = 16 << 20};
};

struct Setting {
  std::string_view name;  // as a flag; a file may have "_" for "-"
  std::string_view placeholder;
  std::string_view help;
  // Returns what the value should have been, or nothing if it was taken.
  std::string_view (*set)(AgentSettings& settings, const std::string& value);
};

std::span<const Setting> all_settings();

// Throws a usage error that begins with `where`.
void apply_setting(AgentSettings& settings, const Setting& setting, const std::string& value, std::string_view where);

}  // namespace tracegpu
