#include "agent/settings.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace tracegpu {
namespace {

using Complaint = std::string_view;

template <class Number>
bool read_whole(std::string_view text, Number& out) {
  const auto parsed = std::from_chars(text.begin(), text.end(), out);
  return parsed.ec == std::errc{} && parsed.ptr == text.end();
}

Complaint set_path(std::string& out, const std::string& value) {
  out = value;
  return value.empty() || value.find('\0') != std::string::npos ? "a path" : "";
}

Complaint set_buffer(std::uint64_t& out, const std::string& value) {
  out = parse_size(value).value_or(0);
  return out < 4096 || out > 1 << 30 ? "a size from 4K to 1G" : "";
}

// A guess at the unit would delete recordings. People mean days by "7", and months by "6m", but not by "1h30m".
Complaint set_store_age(AgentSettings& settings, const std::string& value) {
  settings.limits.age = parse_duration(value).value_or(Duration{});
  std::string units;
  for (const unsigned char c : value) units += std::isalpha(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';
  std::vector<std::string_view> written = split(units, ' ');
  std::erase(written, "");
  const auto m = std::ranges::find(written, "m");
  if (m != written.end() && (m == written.begin() || !std::prev(m)->starts_with('h')))
    return "clear, because m could be minutes or months: write minutes as in 90min, and months in days, as in 180d";
  const bool valid = !written.empty() && settings.limits.age >= std::chrono::seconds(1);
  return valid ? "" : "a duration with a unit of s, min, h, d or weeks: write it as in 12h, 7d or 2 weeks";
}

Complaint set_switch(bool& out, const std::string& value) {
  out = value == "on" || value == "true";
  return out || value == "off" || value == "false" ? "" : "on or off";
}

template <class Choice>
bool choose(Choice& out, std::string_view names, std::string_view value) {
  const auto list = split(names, ' ');
  const auto found = std::ranges::find(list, value);
  if (found != list.end()) out = static_cast<Choice>(found - list.begin());
  return found != list.end();
}

Complaint set_listen(AgentSettings& settings, const std::string& value) {
  ListenAddress& address = settings.listen;
  if (value == "off") {
    address.host.clear();
    return {};
  }
  const std::size_t colon = value.rfind(':');
  std::string host = colon == std::string::npos ? "localhost" : value.substr(0, colon);
  if (host.size() > 2 && host.front() == '[' && host.back() == ']') host = host.substr(1, host.size() - 2);
  address.host = host == "localhost" ? ListenAddress().host : host.empty() ? "0.0.0.0" : host;
  in6_addr ignored{};
  const int family = address.host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  const bool valid =
      inet_pton(family, address.host.c_str(), &ignored) == 1 && read_whole(value.substr(colon + 1), address.port);
  return valid ? "" : "an address such as 127.0.0.1:9464 or [::]:9464, or off";
}

Complaint set_without(AgentSettings& settings, const std::string& value) {
  settings.capture.without.clear();
  for (const std::string_view name : split(value, ',')) {
    if (std::ranges::count(feature_names(), name) == 0) return "a list of kernel features, such as fentry,find-vma";
    settings.capture.without.emplace_back(name);
  }
  return {};
}

using Value = const std::string&;

constexpr Setting settings_table[] = {
    {"store", "DIR", "Keep incidents here (default /var/lib/trace-gpu)",
     [](AgentSettings& s, Value value) { return set_path(s.store, value); }},
    {"store-size", "SIZE", "The most that the store may hold (default 1 GiB)",
     [](AgentSettings& s, Value value) -> Complaint {
       s.limits.size = parse_size(value).value_or(0);
       return s.limits.size < 64 << 10 ? "a size of 64K or more, such as 500M or 2G" : "";
     }},
    {"store-age", "TIME", "Remove incidents after this long, such as 12h or 7d (default 30 days)", set_store_age},
    {"samples", "N", "Recordings to keep of one signature; each job keeps its own too (default 3)",
     [](AgentSettings& s, Value value) -> Complaint {
       const bool valid = read_whole(value, s.limits.samples) && s.limits.samples >= 1 && s.limits.samples <= 16;
       return valid ? "" : "a number from 1 to 16";
     }},
    {"listen", "ADDR:PORT", "Serve /metrics and /healthz here, or off (default 127.0.0.1:9464)", set_listen},
    {"cgroup", "PATH", "Watch a cgroup v2 subtree, and not the whole host",
     [](AgentSettings& s, Value value) { return set_path(s.capture.cgroup, value); }},
    {"host", "NAME", "This node's name in incidents (default: its host name)",
     [](AgentSettings& s, Value value) -> Complaint {
       s.host = valid_utf8(value);
       return value.empty() || value.size() > 255 ? "a name of 1 to 255 bytes" : "";
     }},
    {"kills", "WHICH", "The SIGKILLs that are incidents: oom, jobs (default) or all",
     [](AgentSettings& s, Value value) -> Complaint {
       return choose(s.kills, "oom jobs all", value) ? "" : "oom, jobs or all";
     }},
    {"hang-after", "TIME", "Report a job that has made no progress for this long (default 5 min)",
     [](AgentSettings& s, Value value) -> Complaint {
       s.hang_after = parse_duration(value).value_or(Duration{});
       return s.hang_after < std::chrono::seconds(1) ? "a duration of a second or more, such as 90s or 5m" : "";
     }},
    {"hangs", "WHICH", "The jobs that are watched for hangs: off, ranks (default) or all",
     [](AgentSettings& s, Value value) -> Complaint {
       return choose(s.hangs, "off ranks all", value) ? "" : "off, ranks or all";
     }},
    {"snapshots", "WHETHER", "Take snapshots of their own processes for users with no root: on (default) or off",
     [](AgentSettings& s, Value value) { return set_switch(s.snapshots, value); }},
    {"cuda", "HOW", "Record CUDA calls: auto (default; no probes on launches), cupti, uprobes or off",
     [](AgentSettings& s, Value value) -> Complaint {
       return choose(s.capture.cuda.mode, "auto cupti uprobes off", value) ? "" : "auto, cupti, uprobes or off";
     }},
    {"last-words", "WHETHER", "Capture the message of an abort, an exit or an exception: on (default) or off",
     [](AgentSettings& s, Value value) { return set_switch(s.capture.last_words, value); }},
    {"known-failures", "FILE", "This site's known failures (default /etc/trace-gpu/known-failures.toml)",
     [](AgentSettings& s, Value value) { return set_path(s.known_failures_file, value); }},
    {"on-incident", "COMMAND", "Run this shell command for each incident, with the JSON report on stdin",
     [](AgentSettings& s, Value value) -> Complaint {
       s.on_incident.command = value;
       return {};
     }},
    {"on-incident-limit", "TIME", "Kill that command after this long (default 1 min)",
     [](AgentSettings& s, Value value) -> Complaint {
       s.on_incident.limit = parse_duration(value).value_or(Duration{});
       return s.on_incident.limit <= Duration{} ? "a duration such as 30s or 5m" : "";
     }},
    {"window", "SIZE", "Memory for the recent events of all jobs (default 32 MiB)",
     [](AgentSettings& s, Value value) { return set_buffer(s.window_size, value); }},
    {"ring-size", "SIZE", "Kernel buffer for routine events (default 8 MiB)",
     [](AgentSettings& s, Value value) { return set_buffer(s.capture.event_ring_size, value); }},
    {"stack-budget", "SIZE", "Kernel buffer for the stacks of dying processes (default 16 MiB)",
     [](AgentSettings& s, Value value) { return set_buffer(s.capture.failure_ring_size, value); }},
    {"without", "FEATURE,...", "Act as if the kernel lacked these", set_without},
};

}  // namespace

std::span<const Setting> all_settings() { return settings_table; }

void apply_setting(AgentSettings& settings, const Setting& setting, const std::string& value, std::string_view where) {
  const std::string_view wanted = setting.set(settings, value);
  if (!wanted.empty()) throw Error(ExitStatus::usage, fmt::format("{}: \"{}\" is not {}", where, value, wanted));
}

}  // namespace tracegpu
