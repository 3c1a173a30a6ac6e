// The threads and stacks of the text report.
#pragma once

#include "incidents/thread_view.h"
#include "render/text/page.h"

namespace tracegpu {

// "crashed", "waiting in futex", "running, holds the GIL".
std::string activity_of(const ThreadView& view);

// Threads with equal stacks, under the heading that the text report gives them.
struct AlikeThreads {
  std::string heading;
  std::vector<ThreadView> threads;
};

// In the order in which `write_threads` shows them.
std::vector<AlikeThreads> alike_threads(const std::vector<ThreadView>& threads);

// Threads with equal stacks are shown once. Ages are as of `time`.
void write_threads(Page& page, const Timeline& timeline, const std::vector<ThreadView>& threads, Time time,
                   std::string_view cited = {});

// What the interpreter was doing, or why there are no Python frames.
void write_python_state(Page& page, const Process& process, const std::vector<ThreadView>& threads);

}  // namespace tracegpu
