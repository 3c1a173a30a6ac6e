// The threads and stacks of the text report.
#pragma once

#include "render/page.h"
#include "timeline/thread_view.h"

namespace tracegpu {

// Threads with equal stacks are shown once. Ages are as of `time`.
void write_threads(Page& page, const Timeline& timeline, const std::vector<ThreadView>& threads, Time time);

void write_stack(Page& page, const Stack& stack, std::size_t most_lines);

}  // namespace tracegpu
