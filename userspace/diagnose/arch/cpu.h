// What the faulting instruction was doing, worked out from its bytes, those before it, and the registers. A recording
// may be from either CPU, whichever this runs on.
#pragma once

#include <optional>
#include <string>

#include "timeline/process.h"

namespace tracegpu::arch {

// The address is `base` + `index` * `scale` + `displacement`. Where the instruction itself takes it from one register,
// these are the terms that the instructions just before it added up.
struct Access {
  enum class Kind { data, branch, return_from_call };

  std::string instruction;
  Kind kind = Kind::data;
  Address address{};  // unknown for a return
  std::uint64_t size = 0;
  std::uint64_t base = 0;
  std::optional<std::uint64_t> index;
  std::uint64_t scale = 1;
  std::int64_t displacement = 0;
  std::int64_t stride = 0;  // by which the loop moves the pointer, if that is in sight
  bool must_be_aligned = false;
  bool through_stack_pointer = false;
  // If the code is the C library's memcpy or memset: where the buffer starts, and what may still be the length.
  std::optional<Address> start_if_copying;
  std::int64_t length_if_copying = 0;
};

struct Division {
  std::string instruction;
  std::optional<std::int64_t> divisor;  // unknown if it is in memory
};

struct Instruction {
  std::string text;
  std::string feature;  // the CPU feature that it needs, if /proc/cpuinfo has a flag for that
  bool is_trap = false;
  bool checks_return_address = false;  // against the signature that the function's entry gave it
};

struct Cpu {
  // None if the instruction is not known, or reaches memory in a way that the registers do not show.
  std::optional<Access> (*faulting_access)(const Fault& fault) = [](const Fault&) { return std::optional<Access>(); };
  std::optional<Division> (*faulting_division)(const Fault& fault) = [](const Fault&) {
    return std::optional<Division>();
  };
  std::optional<Instruction> (*decode)(const std::string& hex_bytes) = [](const std::string&) {
    return std::optional<Instruction>();
  };
  int address_bits = 47;

  // Whether the CPU would even look the address up.
  bool is_canonical(Address address) const {
    return number(address) >> address_bits == 0 || ~number(address) >> address_bits == 0;
  }
};

extern const Cpu x86, arm64;
// By the name that uname gives. One that is not known decodes nothing.
const Cpu& cpu_named(std::string_view machine);

// A fault holds its code in hex.
std::vector<std::uint8_t> bytes_of_code(const std::string& hex_bytes);

}  // namespace tracegpu::arch
