// What the diagnosis adds to a chart: each incident, the events of its evidence, and the state of each thread.
#pragma once

#include "incidents/incident_view.h"
#include "incidents/job/ranks.h"
#include "render/chart/lanes.h"

namespace tracegpu {

// The anchors of an incident's marker, of the event that a piece of its evidence tells of, and of a follower's
// exception.
std::string incident_anchor(std::size_t recording, std::size_t incident);
std::string evidence_anchor(const std::string& incident_anchor, std::size_t finding, std::size_t evidence);
std::string follower_anchor(const std::string& incident_anchor, std::size_t consequence);

// `since` is where the recording's history begins.
void draw_incident(ChartLanes& lanes, const IncidentView& whole, const std::string& anchor, WallTime since);
// Only a marker, which names the equal incident that is drawn in full.
void draw_repeat(ChartLanes& lanes, const Incident& repeat, const Incident& original, const std::string& anchor);
// Each rank that was sampled gets a lane.
void draw_samples(ChartLanes& lanes, const Timeline& timeline);
// Which rank of each job failed first.
void draw_first_failures(Canvas& canvas, const std::vector<JobRanks>& jobs);

}  // namespace tracegpu
