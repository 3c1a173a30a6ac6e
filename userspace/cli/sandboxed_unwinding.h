// Unwinds in a child with no privileges and with limits on time and memory: the ELF and DWARF are the job's to choose.
#pragma once

#include <vector>

#include "cli/invoking_user.h"
#include "timeline/events.h"

namespace tracegpu {

// One StackUnwound for each stack. Those that the child did not finish get their innermost offset, and the reason.
std::vector<StackUnwound> unwind_in_sandbox(const std::vector<StackRef>& stacks, const User& user);

}  // namespace tracegpu
