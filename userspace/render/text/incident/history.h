// What happened before and after an incident, for the text report.
#pragma once

#include "incidents/incident.h"
#include "render/text/page.h"

namespace tracegpu {

void write_history(Page& page, const Timeline& timeline, const Incident& incident);

// "python3 (rank 2) was killed by SIGTERM from 4300 torchrun".
std::string describe(const Consequence& consequence);
// Its type and all of its text, a line at a time.
std::vector<std::string> whole_message_of(const PythonException& exception);
// The consequences after the first `skip`.
void write_consequences(Page& page, const Incident& incident, const std::string& heading, std::size_t skip = 0);

}  // namespace tracegpu
