// What a stack that has not been unwound shows of the libraries that its thread is in.
#pragma once

#include "timeline/process.h"

namespace tracegpu {

// Whether the innermost code that is not the C runtime's belongs to a library that waits by spinning.
bool is_in_busy_wait(const Snapshot& snapshot);
// Where the innermost return address into other code than that lies, or `limit` if none comes before it.
std::uint64_t start_of_callers_frames(const Snapshot& snapshot, std::uint64_t limit);

}  // namespace tracegpu
