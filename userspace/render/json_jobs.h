// The `jobs` of the JSON report.
#pragma once

#include "render/json_values.h"
#include "timeline/ranks.h"

namespace tracegpu {

Json jobs_json(const std::vector<JobRanks>& jobs);

}  // namespace tracegpu
