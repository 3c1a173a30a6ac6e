// The JSON report. docs/reports.md describes its keys, which keep their meaning in every release.
#pragma once

#include <string>
#include <vector>

#include "timeline/incident.h"

namespace tracegpu {

struct Analysis {
  const Timeline* timeline = nullptr;
  std::vector<Incident> incidents;
  bool truncated = false;
};

// One object for all the recordings, in ASCII, with a newline.
std::string json_report(const std::vector<Analysis>& analyses);

}  // namespace tracegpu
