// The cause, at the top of the text report.
#pragma once

#include "render/page.h"
#include "timeline/incident.h"

namespace tracegpu {

void write_findings(Page& page, const Incident& incident);

}  // namespace tracegpu
