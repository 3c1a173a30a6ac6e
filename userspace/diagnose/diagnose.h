// Names the cause of each incident.
#pragma once

#include "incidents/job/analysis.h"

namespace tracegpu {

// The incidents of a timeline, in time order, each with its findings and its signature.
std::vector<Incident> diagnose(const Timeline& timeline);
// Joins the incidents of several recordings, and then fills in the findings and the signature of each.
void diagnose(std::vector<Analysis>& analyses, Duration clock_error);
void diagnose(const Timeline& timeline, Incident& incident);

// The incidents of a timeline as `diagnose` finds them, with no findings yet.
std::vector<Incident> incidents_in(const Timeline& timeline);

}  // namespace tracegpu
