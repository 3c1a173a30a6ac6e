// How a process came to its end, for the text report.
#pragma once

#include "render/page.h"
#include "timeline/incident.h"

namespace tracegpu {

void write_fault(Page& page, const Timeline& timeline, const Incident& incident);

}  // namespace tracegpu
