// The rank of a Python process that was given none in its environment, as under torch.multiprocessing.spawn.
#pragma once

#include "capture/snapshot/python_threads.h"

namespace tracegpu {

// None unless the process has set RANK in os.environ, or the function that spawn called has a variable `rank`.
std::optional<int> rank_in_python(PythonObjects& objects, const LivingThread& main);

// None unless the thread is in the call in which ranks meet.
std::optional<int> rank_joined_as(PythonObjects& objects, const LivingThread& main);

}  // namespace tracegpu
