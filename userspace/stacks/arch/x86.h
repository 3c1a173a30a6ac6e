// All that the unwinder knows of x86-64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tracegpu::arch {

// DWARF register numbers.
inline constexpr std::size_t frame_pointer = 6;
inline constexpr std::size_t stack_pointer = 7;
inline constexpr std::size_t program_counter = 16;
inline constexpr std::size_t register_count = 17;
// The column in which an unwind table gives the return address. If it is a register of its own, a call puts that there.
inline constexpr std::size_t return_column = program_counter;
// A call pushes its return address, and a function that keeps a frame pointer then pushes that.
inline constexpr std::size_t return_address_size = 8;
inline constexpr std::size_t return_address_above_frame = 8;
inline constexpr std::size_t longest_call = 7;
inline constexpr std::string_view syscall_instruction = "\x0f\x05";

// The code to which a signal handler returns, if it has no unwind table, and where above the stack pointer the
// interrupted registers then are, in DWARF's order.
inline constexpr std::string_view signal_return;
inline constexpr std::size_t interrupted_registers_offset = 0;

// A return address, without its signature.
constexpr std::uint64_t code_address(std::uint64_t value) { return value; }

constexpr bool is_callee_saved(std::size_t number) {
  return number == 3 || number == 6 || (number >= 12 && number <= 15);
}

// Whether these bytes end with a call instruction, as the bytes before a true return address do.
constexpr bool ends_with_call(std::string_view code) {
  const auto back = [&](std::size_t distance) { return static_cast<unsigned char>(code[code.size() - distance]); };
  if (code.size() >= 5 && back(5) == 0xe8) return true;
  for (std::size_t length = 2; length <= longest_call && length <= code.size(); length++) {
    const unsigned operand = back(length - 1);
    if (back(length) != 0xff || (operand >> 3 & 7) != 2) continue;
    const unsigned mode = operand >> 6;
    const bool indexed = mode != 3 && (operand & 7) == 4;
    const bool no_base = mode == 0 && (indexed && length > 2 ? back(length - 2) & 7 : operand & 7) == 5;
    const std::size_t displacement = mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0;
    if (length == 2 + (indexed ? 1 : 0) + displacement) return true;
  }
  return false;
}

}  // namespace tracegpu::arch
