// How a reader of the store waits for the agent. The client sends one message, which may name a job. The agent answers
// with one message, once every failure that the client may read and that came before the question is in the store.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace tracegpu {

inline constexpr char status_socket[] = "status.socket";
inline constexpr std::size_t longest_status_message = 256;

// What the agent knows of a job on its host. Of a job with several parts, the latest in this list holds.
enum class JobState {
  unknown,  // no agent has answered
  not_seen,
  ended,       // with no incident
  running,     // with no incident so far
  unexamined,  // the agent has had to drop what may have been its failure
  failed,
};

struct JobStatus {
  JobState state = JobState::unknown;
  std::optional<Duration> known_for;  // the agent knows nothing from longer ago; none if it saw the whole job
};

std::string_view job_state_name(JobState state);

std::string encode_question(std::string_view job);
std::string encode_status(const JobStatus& status);
// What either cannot read stands for no job, and for an unknown state.
std::string decode_question(std::string_view bytes);
JobStatus decode_status(std::string_view bytes);

}  // namespace tracegpu
