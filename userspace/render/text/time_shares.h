// Where the time of a job's ranks went, in the text report.
#pragma once

#include "incidents/incident_view.h"
#include "render/text/page.h"

namespace tracegpu {

// The slow rank beside the others.
void write_slow_rank(Page& page, const IncidentView& view);
// Of jobs that have no incident.
void write_time_shares(Page& page, const std::vector<JobTime>& jobs);

}  // namespace tracegpu
