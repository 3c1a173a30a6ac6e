#include "agent/requests/status.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace tracegpu {
namespace {

constexpr std::string_view question_version = "status 1\n";
constexpr std::array<std::string_view, 6> job_state_names{"unknown", "not-seen",   "ended",
                                                          "running", "unexamined", "failed"};

}  // namespace

std::string_view job_state_name(JobState state) { return job_state_names.at(number(state)); }

std::string encode_question(std::string_view job) {
  return fmt::format("{}{}", question_version, job).substr(0, longest_status_message);
}

std::string decode_question(std::string_view bytes) {
  return std::string(bytes.starts_with(question_version) ? bytes.substr(question_version.size()) : "");
}

std::string encode_status(const JobStatus& status) {
  return fmt::format("{}\n{}", job_state_name(status.state),
                     status.known_for ? std::to_string(status.known_for->count()) : "");
}

JobStatus decode_status(std::string_view bytes) {
  std::vector<std::string_view> lines = split(bytes, '\n');
  lines.resize(2);
  const auto* name = std::ranges::find(job_state_names, lines[0]);
  if (name == job_state_names.end()) return {};
  JobStatus status{static_cast<JobState>(name - job_state_names.begin())};
  if (const auto known_for = parse_integer<std::int64_t>(lines[1])) status.known_for = Duration{*known_for};
  return status;
}

}  // namespace tracegpu
