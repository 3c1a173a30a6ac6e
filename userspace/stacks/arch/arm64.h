// All that the unwinder knows of arm64. x86.h says what each name is for.
#pragma once

#include <string_view>

#include "base/addresses.h"
#include "base/bytes.h"

namespace tracegpu::arch {

inline constexpr std::size_t frame_pointer = 29;
inline constexpr std::size_t return_column = 30;
inline constexpr std::size_t stack_pointer = 31;
inline constexpr std::size_t program_counter = 32;
inline constexpr std::size_t register_count = 33;
inline constexpr std::size_t return_address_size = 0;
inline constexpr std::size_t return_address_above_frame = 8;
inline constexpr std::size_t longest_call = 4;
inline constexpr std::string_view syscall_instruction{"\x01\x00\x00\xd4", 4};

// mov x8, #139; svc #0
inline constexpr std::string_view signal_return{"\x68\x11\x80\xd2\x01\x00\x00\xd4", 8};
inline constexpr std::size_t interrupted_registers_offset = 312;

// Pointer authentication puts a signature in the bits above the address.
inline std::uint64_t code_address(std::uint64_t value) {
  static const std::uint64_t mask = user_address_mask();
  return value & mask;
}

constexpr bool is_callee_saved(std::size_t number) { return number >= 19 && number <= frame_pointer; }

// bl, or blr with or without authentication.
inline bool ends_with_call(std::string_view code) {
  const std::uint32_t word = read_at<std::uint32_t>(code, 0).value_or(0);
  return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

}  // namespace tracegpu::arch
