#include "hub/settings.h"

#include <fnmatch.h>

#include "base/text.h"

namespace tracegpu {
namespace {

Wanted set_large_size(std::uint64_t& out, const std::string& value) {
  out = parse_size(value).value_or(0);
  return out < 64 << 10 || out > std::uint64_t{1} << 50 ? "a size of 64K or more, such as 500M or 20G" : "";
}

}  // namespace

bool HubSettings::is_login_node(const std::string& node) const {
  return std::ranges::any_of(
      login_nodes, [&](const std::string& pattern) { return fnmatch(pattern.c_str(), node.c_str(), 0) == 0; });
}

std::vector<Setting> settings_of(HubSettings& s) {
  using Value = const std::string&;
  const auto broker = settings_of(s.broker);
  const auto command = settings_of(s.on_incident);
  return {broker[0],
          broker[1],
          {"database", "ADDRESS", "PostgreSQL's connection string or URL (default dbname=trace-gpu)",
           [&s](Value value) -> Wanted {
             s.database = value;
             return value.empty() ? "a connection string" : "";
           }},
          {"listen", "ADDR:PORT", "Serve the pages here, or off (default 127.0.0.1:9465)",
           [&s](Value value) { return set_listen(s.listen, value); }},
          {"password-file", "FILE", "The pages' password (default /etc/trace-gpu/hub/password)",
           [&s](Value value) { return set_path(s.password_file, value); }},
          {"login-nodes", "NAME,...",
           "Nodes, or patterns such as login*, on which a user may read their jobs that ran elsewhere",
           [&s](Value value) -> Wanted {
             const std::vector<std::string_view> patterns = split(value, ',');
             s.login_nodes.assign(patterns.begin(), patterns.end());
             return value.find(' ') != std::string::npos ? "a list with commas and no spaces" : "";
           }},
          {"keep-age", "TIME", "Remove a failed job after this long, such as 30d (default 90 days)",
           [&s](Value value) { return set_retention(s.keep_age, value); }},
          {"keep-size", "SIZE", "The most that the database should hold (default 50 GiB)",
           [&s](Value value) { return set_large_size(s.keep_size, value); }},
          {"join-memory", "SIZE", "The most memory that joining one job's recordings may take (default 4 GiB)",
           [&s](Value value) { return set_large_size(s.join_memory, value); }},
          {"clock-error", "TIME", "How far the clocks of two nodes may differ (default 50 ms)",
           [&s](Value value) -> Wanted {
             s.clock_error = parse_duration(value).value_or(Duration{-1});
             return s.clock_error < Duration{} ? "a duration such as 1ms or 2s" : "";
           }},
          {"known-failures", "FILE", "This site's known failures (default /etc/trace-gpu/known-failures.toml)",
           [&s](Value value) { return set_path(s.known_failures_file, value); }},
          command[0],
          command[1]};
}

}  // namespace tracegpu
