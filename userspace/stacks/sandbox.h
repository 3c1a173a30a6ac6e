// Unwinds in a child with no privileges and with limits on time and memory: the ELF and DWARF are the job's to choose.
#pragma once

#include <functional>
#include <vector>

#include "base/invoking_user.h"
#include "timeline/events.h"

namespace tracegpu {

// It is told how long the unwinder has so far spent waiting on files.
using MustStop = std::function<bool(Duration stalled)>;

// One StackUnwound for each stack. A file on which the child dies or hangs gives offsets only, and a new child goes on.
// Stacks that no child finishes get their innermost offset, and the reason.
// That is also what they get once `must_stop` says so.
std::vector<StackUnwound> unwind_in_sandbox(const std::vector<StackRef>& stacks, const User& user,
                                            const MustStop& must_stop = {});

// The child is this program started afresh, so it holds only the stacks that it was given. `main` passes it the words
// that follow this one.
inline constexpr std::string_view unwinder_command = "--internal-unwinder";
[[noreturn]] void run_unwinder(const std::vector<std::string>& arguments);

}  // namespace tracegpu
