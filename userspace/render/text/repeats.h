// When many ranks fail in the same way, the text report gives one of them in full and counts the others.
#pragma once

#include "incidents/incident.h"
#include "render/text/page.h"

namespace tracegpu {

// Equal for incidents that are the same failure. It is empty for one that is never counted as a repeat.
std::string likeness_of(const Timeline& timeline, const Incident& incident);

// Remembers what it has written, across the reports of one trace or the recordings of one job.
class IncidentWriter {
 public:
  void write(Page& page, const Timeline& timeline, const std::vector<const Incident*>& incidents);

 private:
  std::map<std::string, std::string> titles_;  // of the incidents that were written in full, by what makes others equal
};

}  // namespace tracegpu
