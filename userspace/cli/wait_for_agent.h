// The readers' side of the agent's status socket.
#pragma once

#include "agent/requests/status.h"
#include "agent/store/query.h"

namespace tracegpu {

// Returns once the store holds every failure so far that the user may read, or the query's time to wait is up. It
// returns at once if no agent runs. The status is that of the job that the query names.
JobStatus wait_for_agent(const Query& query);

// One sentence, for a job of which the store shows no incident.
std::string describe_job_status(const JobStatus& status, const std::string& job);

}  // namespace tracegpu
