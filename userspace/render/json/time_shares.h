// Where the time of a job's ranks went, in the JSON report.
#pragma once

#include "incidents/incident.h"
#include "render/json/values.h"

namespace tracegpu {

// An entry for each rank that was sampled.
Json time_shares_json(std::span<const Timeline* const> hosts);
// Null for any other kind.
Json slow_json(const Incident& incident);

}  // namespace tracegpu
