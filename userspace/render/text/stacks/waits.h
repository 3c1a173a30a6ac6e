// The living threads of a job in the text report, with equal stacks folded across threads and ranks.
#pragma once

#include "incidents/incident_view.h"
#include "render/text/page.h"
#include "render/text/stacks/threads.h"

namespace tracegpu {

// The threads in `first` lead, in that order. Of the rest, the user's own code comes first, and the rarest stack.
void write_job_threads(Page& page, const WaitGraph& graph, const std::vector<std::size_t>& first = {});

// The threads of a hung job, from the end of the chain back to its start.
void write_hung_threads(Page& page, const IncidentView& view);

// All the threads that these two would write, in the same order. They point into the graph.
std::vector<AlikeThreads> alike_threads(const WaitGraph& graph, const std::vector<std::size_t>& first = {});
std::vector<AlikeThreads> alike_threads(const Hang& hang);

// "The job has moved again, 12 s after its hang was reported."
std::string words_on_moving_again(const Incident& incident);

}  // namespace tracegpu
