#include "diagnose/arch/cpu.h"

#include <charconv>

namespace tracegpu::arch {

const Cpu& cpu_named(std::string_view machine) {
  static const Cpu unknown;
  return machine == "aarch64" ? arm64 : machine == "x86_64" || machine.empty() ? x86 : unknown;
}

std::vector<std::uint8_t> bytes_of_code(const std::string& hex_bytes) {
  // A recording from elsewhere may hold any number of bytes here.
  constexpr std::size_t most_bytes = 128;
  std::vector<std::uint8_t> bytes(std::min(hex_bytes.size() / 2, most_bytes));
  for (std::size_t i = 0; i < bytes.size(); i++)
    std::from_chars(&hex_bytes[2 * i], &hex_bytes[2 * i + 2], bytes[i], 16);
  return bytes;
}

}  // namespace tracegpu::arch
