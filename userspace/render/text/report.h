// The text report. The answer comes first, and it pastes into a bug report.
#pragma once

#include "incidents/incident_view.h"
#include "render/text/page.h"
#include "render/text/repeats.h"

namespace tracegpu {

// "SIGSEGV in python3 (pid 4312, rank 0)".
std::string title_of(const Incident& incident);
// The title, and how long the process had run.
std::string headline_of(const Incident& incident);

void write_incident(Page& page, const IncidentView& view);
// The consequences of an incident that was written when it had only `known`.
void write_later_consequences(Page& page, const Incident& incident, std::size_t known);
// What each thread that outlived the trace was doing, unless one of the incidents is a hang that shows just that.
void write_living_threads(Page& page, const Timeline& timeline, const std::vector<Incident>& incidents);
// Whether its last look found all of its processes and threads.
bool saw_whole_job(const Timeline& timeline);
void write_no_incident(Page& page, const Timeline& timeline);
// What was lost, and what this kernel could not show of these incidents. With `all`, whatever it cannot show.
std::vector<std::string> limits_of(const Timeline& timeline, const std::vector<Incident>& incidents, bool all);
void write_limits(Page& page, const Timeline& timeline, const std::vector<Incident>& incidents);

// All of them, for a whole recording. `earlier` has written other recordings of the same report.
void write_report(Page& page, const Timeline& timeline, const std::vector<Incident>& incidents,
                  IncidentWriter* earlier = nullptr, bool shares_a_hang = false);

}  // namespace tracegpu
