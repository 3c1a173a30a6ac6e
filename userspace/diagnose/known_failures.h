// Finds the row of the known failures that fits an incident.
#pragma once

#include "incidents/incident_view.h"
#include "knowledge/knowledge.h"

namespace tracegpu {

struct KnownMatch {
  const KnownFailure* row = nullptr;
  Confidence confidence = Confidence::likely;  // the row's, or less if the words that it matched are not certain
  std::optional<LastWords> words;              // those that it matched, or else the incident's
};

std::optional<KnownMatch> find_known_failure(const IncidentView& view, bool aborted);

}  // namespace tracegpu
