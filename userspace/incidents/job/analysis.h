// The incidents of a job's recordings, and what they show only when they are put together.
#pragma once

#include "incidents/job/ranks.h"

namespace tracegpu {

struct Analysis {
  const Timeline* timeline = nullptr;
  std::vector<Incident> incidents;
  bool truncated = false;
  bool shares_a_hang = false;  // its ranks are in the hang of another recording
};

std::vector<const Timeline*> timelines_of(const std::vector<Analysis>& analyses);
// The jobs that the recordings hold parts of.
std::vector<JobRanks> jobs_in(const std::vector<Analysis>& analyses, Duration clock_error);

// Follows hangs from host to host, compares the ranks' time, and says of each incident whether it is its job's root. It
// comes before the diagnosis.
void join_hosts(std::vector<Analysis>& analyses, Duration clock_error);

}  // namespace tracegpu
