// The cause, at the top of the text report.
#pragma once

#include "incidents/incident.h"
#include "render/text/page.h"

namespace tracegpu {

// "Cause (observed): it joined a thread that exists only in its parent".
std::string cause_of(const Finding& best);
std::string cause_of(const Incident& incident);

// Its summary and its evidence.
std::string words_of_best_finding(const Incident& incident);
// "Blame: job. Action: fix."
std::string judgement_of(const Incident& incident);
void write_findings(Page& page, const Incident& incident);

}  // namespace tracegpu
