// The ranks of each job across its hosts, and which failed first, in words.
#pragma once

#include "incidents/job/ranks.h"
#include "render/text/page.h"

namespace tracegpu {

// "Job 77: 16 ranks on 2 hosts".
std::string title_of(const JobRanks& job);
// One sentence on which rank failed first, or on why that cannot be told.
std::string verdict_on(const JobRanks& job);
// What the verdict assumes, and what it could not see.
std::vector<std::string> notes_on(const JobRanks& job);
// One line for each rank that failed, in time order.
std::vector<std::string> failures_of(const JobRanks& job, bool with_causes = true);

void write_verdicts(Page& page, const std::vector<JobRanks>& jobs);
void write_order_of_failures(Page& page, const JobRanks& job);

}  // namespace tracegpu
