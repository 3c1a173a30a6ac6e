// The `jobs` of the JSON report.
#pragma once

#include "incidents/job/ranks.h"
#include "render/json/values.h"

namespace tracegpu {

Json jobs_json(const std::vector<JobRanks>& jobs);

}  // namespace tracegpu
