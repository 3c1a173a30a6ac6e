// How sure a finding is, whose fault the failure was, and what to do about it.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace tracegpu {

enum class Confidence {
  observed,  // the events prove it
  likely,
  possible,
};
inline constexpr std::array<std::string_view, 3> confidence_names{"observed", "likely", "possible"};

enum class Blame { unknown, job, limit, scheduler, host, network, storage };
inline constexpr std::array<std::string_view, 7> blame_names{"unknown", "job",     "limit",  "scheduler",
                                                             "host",    "network", "storage"};

enum class Action { unknown, fix, raise_limit, retry, retry_elsewhere };
inline constexpr std::array<std::string_view, 5> action_names{"unknown", "fix", "raise-limit", "retry",
                                                              "retry-elsewhere"};

constexpr std::string_view confidence_name(Confidence value) {
  return confidence_names[static_cast<std::size_t>(value)];
}
constexpr std::string_view blame_name(Blame value) { return blame_names[static_cast<std::size_t>(value)]; }
constexpr std::string_view action_name(Action value) { return action_names[static_cast<std::size_t>(value)]; }

// Whether an incident is no mere reflection of a failure elsewhere.
constexpr std::string_view root_name(std::optional<bool> root) { return !root ? "unknown" : *root ? "true" : "false"; }

// What a failure calls for unless its finding says otherwise.
constexpr Action usual_action(Blame blame) {
  using enum Action;
  constexpr std::array actions{unknown, fix, raise_limit, retry, retry_elsewhere, retry, retry};
  return actions[static_cast<std::size_t>(blame)];
}

}  // namespace tracegpu
