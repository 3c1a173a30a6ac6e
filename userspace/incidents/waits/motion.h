// Whether a thread is getting anywhere, from its readings and the stacks that were sampled with them.
#pragma once

#include "incidents/waits/waiter.h"

namespace tracegpu {

Motion motion_of(const Waiter& waiter);

// Whether it moves only in that it wakes on a timer and does next to nothing, as a heartbeat does.
bool only_ticks(const Waiter& waiter);

// Whether it may have been in a new call at each look, though it seems to spin in one. Native code has no variables
// that a look could compare, so only the memory of its stack can tell.
bool may_have_called_again(const Waiter& waiter);

// Whether every sample found it running in the same call of one of the user's functions, with no input or output.
bool stays_in_one_function(const Waiter& waiter);

// A snapshot cannot tell for how long a thread has spun, polled or woken on a timer before it began.
bool is_start_known(const Waiter& waiter);
// Since when it is known to have stood where it is.
Time standing_since(const Waiter& waiter);

}  // namespace tracegpu
