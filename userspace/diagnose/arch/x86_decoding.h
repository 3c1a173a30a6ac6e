// Turns the bytes of code that a fault holds, which are in hex, into Zydis's instructions.
#pragma once

#include <Zydis/Zydis.h>

#include <span>
#include <string>
#include <vector>
#include "diagnose/arch/cpu.h"

namespace tracegpu::arch {

using Decoded = ZydisDisassembledInstruction;

// From the first byte on, for as long as the bytes make whole instructions.
std::vector<Decoded> decode_all(const std::string& hex_bytes);
// The longest run of instructions that ends with the last byte. Decoding that starts inside an instruction falls into
// step within a few, so the first of these may be false and the last are sound.
std::vector<Decoded> decode_up_to_end(const std::string& hex_bytes);

std::optional<Access> x86_access(const Fault& fault);
std::optional<Division> x86_division(const Fault& fault);

inline std::span<const ZydisDecodedOperand> operands_of(const Decoded& instruction) {
  return {instruction.operands, instruction.info.operand_count};
}

}  // namespace tracegpu::arch
