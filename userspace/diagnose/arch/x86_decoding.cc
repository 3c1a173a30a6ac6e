#include "diagnose/arch/x86_decoding.h"

namespace tracegpu::arch {

std::vector<Decoded> decode_all(const std::string& hex_bytes) {
  const std::vector<std::uint8_t> bytes = bytes_of_code(hex_bytes);
  std::vector<Decoded> instructions;
  for (std::size_t at = 0; at < bytes.size(); at += instructions.back().info.length) {
    Decoded next;
    if (!ZYAN_SUCCESS(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, 0, &bytes[at], bytes.size() - at, &next)))
      break;
    instructions.push_back(next);
  }
  return instructions;
}

std::vector<Decoded> decode_up_to_end(const std::string& hex_bytes) {
  for (std::size_t start = 0; start < ZYDIS_MAX_INSTRUCTION_LENGTH && 2 * start < hex_bytes.size(); start++) {
    std::vector<Decoded> instructions = decode_all(hex_bytes.substr(2 * start));
    std::size_t end = start;
    for (const Decoded& each : instructions) end += each.info.length;
    if (2 * end == hex_bytes.size()) return instructions;
  }
  return {};
}

}  // namespace tracegpu::arch
