#include "agent/settings.h"

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

Wanted set_buffer(std::uint64_t& out, const std::string& value) {
  out = parse_size(value).value_or(0);
  return out < 4096 || out > 1 << 30 ? "a size from 4K to 1G" : "";
}

template <class Choice>
bool choose(Choice& out, std::string_view names, std::string_view value) {
  const auto list = split(names, ' ');
  const auto found = std::ranges::find(list, value);
  if (found != list.end()) out = static_cast<Choice>(found - list.begin());
  return found != list.end();
}

Wanted set_without(AgentSettings& settings, const std::string& value) {
  settings.capture.without.clear();
  for (const std::string_view name : split(value, ',')) {
    if (std::ranges::count(feature_names(), name) == 0) return "a list of kernel features, such as fentry,find-vma";
    settings.capture.without.emplace_back(name);
  }
  return {};
}

using Value = const std::string&;

}  // namespace

std::vector<Setting> settings_of(AgentSettings& s) {
  const auto command = settings_of(s.on_incident);
  return {
      {"store", "DIR", "Keep incidents here (default /var/lib/trace-gpu)",
       [&s](Value value) { return set_path(s.store, value); }},
      {"store-size", "SIZE", "The most that the store may hold (default 1 GiB)",
       [&s](Value value) -> Wanted {
         s.limits.size = parse_size(value).value_or(0);
         return s.limits.size < 64 << 10 ? "a size of 64K or more, such as 500M or 2G" : "";
       }},
      {"store-age", "TIME", "Remove incidents after this long, such as 12h or 7d (default 30 days)",
       [&s](Value value) { return set_retention(s.limits.age, value); }},
      {"samples", "N", "Recordings to keep of one signature; each job keeps its own too (default 3)",
       [&s](Value value) -> Wanted {
         s.limits.samples = parse_integer<std::size_t>(value).value_or(0);
         const bool valid = s.limits.samples >= 1 && s.limits.samples <= 16;
         return valid ? "" : "a number from 1 to 16";
       }},
      {"listen", "ADDR:PORT", "Serve /metrics and /healthz here, or off (default 127.0.0.1:9464)",
       [&s](Value value) { return set_listen(s.listen, value); }},
      {"cgroup", "PATH", "Watch a cgroup v2 subtree, and not the whole host",
       [&s](Value value) { return set_path(s.capture.cgroup, value); }},
      {"host", "NAME", "This node's name in incidents (default: its host name)",
       [&s](Value value) -> Wanted {
         s.host = valid_utf8(value);
         return value.empty() || value.size() > 255 ? "a name of 1 to 255 bytes" : "";
       }},
      {"kills", "WHICH", "The SIGKILLs that are incidents: oom, jobs (default) or all",
       [&s](Value value) -> Wanted { return choose(s.kills, "oom jobs all", value) ? "" : "oom, jobs or all"; }},
      {"hang-after", "TIME", "Report a job that has made no progress for this long (default 5 min)",
       [&s](Value value) -> Wanted {
         s.hang_after = parse_duration(value).value_or(Duration{});
         return s.hang_after < std::chrono::seconds(1) ? "a duration of a second or more, such as 90s or 5m" : "";
       }},
      {"slow-after", "TIME", "Sample a job once a rank has been unlike the others for this long (default off)",
       [&s](Value value) -> Wanted {
         s.slow_after = parse_duration(value);
         return value == "off" || s.slow_after >= std::chrono::seconds(5)
                    ? ""
                    : "off, or a duration of 5 s or more, such as 10m";
       }},
      {"hangs", "WHICH", "The jobs that are watched for hangs: off, ranks (default) or all",
       [&s](Value value) -> Wanted { return choose(s.hangs, "off ranks all", value) ? "" : "off, ranks or all"; }},
      {"snapshots", "WHETHER", "Take snapshots of their own processes for users with no root: on (default) or off",
       [&s](Value value) { return set_switch(s.snapshots, value); }},
      {"uplink-user", "USER", "The name or uid that this node's uplink runs as (default trace-gpu-uplink)",
       [&s](Value value) -> Wanted {
         s.uplink_user = value;
         return value.empty() ? "a user's name or uid" : "";
       }},
      {"cuda", "HOW", "Record CUDA calls: auto (default; no probes on launches), cupti, uprobes or off",
       [&s](Value value) -> Wanted {
         return choose(s.capture.cuda.mode, "auto cupti uprobes off", value) ? "" : "auto, cupti, uprobes or off";
       }},
      {"last-words", "WHETHER", "Capture the message of an abort, an exit or an exception: on (default) or off",
       [&s](Value value) { return set_switch(s.capture.last_words, value); }},
      {"known-failures", "FILE", "This site's known failures (default /etc/trace-gpu/known-failures.toml)",
       [&s](Value value) { return set_path(s.known_failures_file, value); }},
      command[0],
      command[1],
      {"window", "SIZE", "Memory for the recent events of all jobs (default 32 MiB)",
       [&s](Value value) { return set_buffer(s.window_size, value); }},
      {"ring-size", "SIZE", "Kernel buffer for routine events (default 8 MiB)",
       [&s](Value value) { return set_buffer(s.capture.event_ring_size, value); }},
      {"stack-budget", "SIZE", "Kernel buffer for the stacks of dying processes (default 16 MiB)",
       [&s](Value value) { return set_buffer(s.capture.failure_ring_size, value); }},
      {"without", "FEATURE,...", "Act as if the kernel lacked these",
       [&s](Value value) { return set_without(s, value); }},
  };
}

}  // namespace tracegpu
