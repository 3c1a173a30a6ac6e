// One look at one process.
#pragma once

#include "capture/snapshot/looker.h"
#include "capture/snapshot/sockets.h"

namespace tracegpu {

// What the task iterator showed, and /proc adds without taking any lock of the process's. This never blocks.
Look outline_of(const LookTarget& target);

// These complete an outline, and may block for ever. They count up `reads` as they go.
void read_threads(const LookTarget& target, const Look* earlier, Look& look, std::atomic<std::uint64_t>& reads);
void read_relations(const LookTarget& target, SocketTables& sockets, Look& look, std::atomic<std::uint64_t>& reads);

StackId new_look_stack();
std::vector<std::string> kernel_stack_of(const tg_task& task);
// The thread may have moved since the task iterator saw it. False if it is not blocked now.
bool refresh_if_blocked(tg_task_found& found);

}  // namespace tracegpu
