// One step outward on a stack: applies a rule that libdw read from .eh_frame to the registers and the copied memory.
#pragma once

#include <array>
#include <optional>

#include "stacks/arch/cpu.h"
#include "stacks/symbols/module.h"
#include "timeline/raw_stack.h"

namespace tracegpu {

using Registers = std::array<std::optional<std::uint64_t>, arch::register_count>;

std::optional<std::uint64_t> read_word(const RawStack& stack, std::uint64_t address);

struct Step {
  enum Outcome { caller, outermost, unreadable } outcome = unreadable;
  Registers registers;
};

Step step_out(Dwarf_Frame* rule, const Registers& registers, const RawStack& stack);
bool is_signal_frame(Dwarf_Frame* rule);

}  // namespace tracegpu
