// What a collector arranges for itself before it starts a thread.
#pragma once

#include "base/handles.h"

namespace tracegpu {

// Blocks the signals that would end or stop us, and returns a signalfd for those worth reading.
Fd catch_signals();

// It holds every traced process's files of code open.
void raise_file_limit();

// For a process that keeps a window of events.
void tune_allocator();

}  // namespace tracegpu
