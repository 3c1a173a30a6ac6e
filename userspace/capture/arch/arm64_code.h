// The few arm64 instructions that it takes to follow a function. All are one word long, with their fields in fixed
// places.
#pragma once

#include <optional>

#include "base/bytes.h"
#include "capture/arch/probe_points.h"

namespace tracegpu::arch {

struct Arm64Instruction {
  std::uint64_t address = 0;
  std::uint32_t word = 0;

  static std::optional<Arm64Instruction> at(const ImageReader& read, std::uint64_t address) {
    const auto word = address % 4 == 0 ? read_at<std::uint32_t>(read(address, 4), 0) : std::nullopt;
    return word ? std::optional(Arm64Instruction{address, *word}) : std::nullopt;
  }

  bool matches(std::uint32_t mask, std::uint32_t value) const { return (word & mask) == value; }
  unsigned bits(int lowest, int count) const { return word >> lowest & ((1U << count) - 1); }
  std::int64_t signed_bits(int lowest, int count) const {
    return static_cast<std::int32_t>(word << (32 - lowest - count)) >> (32 - count);
  }
  unsigned destination() const { return bits(0, 5); }
  unsigned source() const { return bits(5, 5); }

  bool jumps() const { return matches(0xfc000000, 0x14000000); }
  bool calls() const { return matches(0xfc000000, 0x94000000) || matches(0xfffffc1f, 0xd63f0000); }
  bool returns() const { return matches(0xfffffc1f, 0xd65f0000); }
  // Through a register, with or without authenticating it. This takes in the returns.
  bool leaves_by_register() const { return matches(0xfe200000, 0xd6000000); }
  bool traps() const { return matches(0xffe0001f, 0xd4200000) || word >> 16 == 0; }
  bool takes_address() const { return matches(0x1f000000, 0x10000000); }  // adr and adrp
  bool adds_constant() const { return matches(0xbf800000, 0x91000000); }  // or subtracts one
  bool moves_register() const { return matches(0x7fe0ffe0, 0x2a0003e0); }
  std::int64_t added() const { return (std::int64_t{bits(10, 12)} << 12 * bits(22, 1)) * (bits(30, 1) != 0 ? -1 : 1); }

  // Of b, bl, b.cond, cbz, cbnz, tbz and tbnz.
  std::optional<std::uint64_t> target() const {
    if (matches(0x7c000000, 0x14000000)) return address + 4 * signed_bits(0, 26);
    if (matches(0xff000010, 0x54000000) || matches(0x7e000000, 0x34000000)) return address + 4 * signed_bits(5, 19);
    if (matches(0x7e000000, 0x36000000)) return address + 4 * signed_bits(5, 14);
    return std::nullopt;
  }

  // As arch/arm64/kernel/probes/decode-insn.c has it. Loads of literals are left out, since older kernels get those
  // wrong in user space.
  bool is_emulated() const {
    return target() || takes_address() || calls() || returns() || matches(0xfffffc1f, 0xd61f0000);
  }
};

}  // namespace tracegpu::arch
