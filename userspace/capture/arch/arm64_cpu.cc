#include <fmt/core.h>

#include <csignal>

#include "capture/arch/cpu.h"
#include "capture/proc_files.h"

namespace tracegpu::arch {
namespace {

// In pt_regs, x0 to x30 come first. DWARF and perf number the next two in the same way.
enum Word { link_word = 30, sp_word, pc_word, state_word, first_argument_word, syscall_word };

bool is_32_bit(const tg_registers& registers) { return (registers.words[state_word] & 0x10) != 0; }

}  // namespace

Address pc(const tg_registers& registers) { return Address{registers.words[pc_word]}; }
Address sp(const tg_registers& registers) { return Address{registers.words[sp_word]}; }
void step_back(tg_registers& registers) { registers.words[pc_word]--; }

std::vector<Register> named_registers(const tg_registers& registers) {
  std::vector<Register> named;
  for (int i = 0; i <= link_word; i++) named.push_back({fmt::format("x{}", i), Address{registers.words[i]}});
  for (const char* name : {"sp", "pc", "pstate"}) named.push_back({name, Address{registers.words[named.size()]}});
  return named;
}

std::vector<std::uint64_t> dwarf_registers(const tg_registers& registers) {
  if (is_32_bit(registers)) return {};
  return {registers.words, registers.words + pc_word + 1};
}

// Any other entry to the kernel sets the number to -1.
std::optional<Syscall> current_syscall(const tg_registers& registers) {
  const auto number = static_cast<std::int32_t>(registers.words[syscall_word]);
  if (number < 0) return std::nullopt;
  if (is_32_bit(registers)) return Syscall{fmt::format("32-bit syscall {}", number), {}};
  const auto arguments = syscall_arguments(registers);
  return Syscall{syscall_name(number),
                 {Address{arguments[0]}, Address{arguments[1]}, Address{arguments[2]}, Address{arguments[3]}}};
}

std::array<std::uint64_t, 6> syscall_arguments(const tg_registers& registers) {
  const auto& words = registers.words;
  return {words[first_argument_word], words[1], words[2], words[3], words[4], words[5]};
}

void set_syscall(tg_registers& registers, std::int64_t number, const std::array<std::uint64_t, 6>& arguments,
                 Address sp, Address pc) {
  if (number >= 0) {
    std::ranges::copy(arguments, registers.words);
    registers.words[first_argument_word] = arguments[0];
  }
  registers.words[syscall_word] = number;
  registers.words[sp_word] = tracegpu::number(sp);
  registers.words[pc_word] = tracegpu::number(pc);
}

std::vector<std::uint64_t> data_registers(const tg_registers& registers) {
  return {registers.words, registers.words + sp_word + 1};
}

// The kernel gives no name, but only the numbers of the maker and the design.
std::string cpu_name() {
  return fmt::format("arm64 part {} of implementer {}", cpu_field("CPU part"), cpu_field("CPU implementer"));
}
std::string cpu_features() { return cpu_field("Features"); }

std::uint64_t sampled_register_mask() { return (std::uint64_t{1} << (pc_word + 1)) - 1; }

tg_registers registers_of_sample(std::span<const std::uint64_t> words) {
  tg_registers registers{};
  std::ranges::copy(words, registers.words);
  registers.words[syscall_word] = -1;
  return registers;
}

std::string access_of(const tg_fault& fault) {
  // These are classes of exception in the syndrome. A cache operation sets the bit for a write too.
  constexpr std::uint64_t instruction_abort = 0x20, misaligned_pc = 0x22, data_abort = 0x24;
  constexpr std::uint64_t writes = 1 << 6, maintains_cache = 1 << 8;
  if ((fault.signal != SIGSEGV && fault.signal != SIGBUS) || fault.code <= 0 || fault.code == SI_KERNEL) return {};
  const std::uint64_t kind = fault.error_code >> 26 & 0x3f;
  if (kind == instruction_abort || kind == misaligned_pc) return "fetch";
  if (kind != data_abort) return {};
  return (fault.error_code & (writes | maintains_cache)) == writes ? "write" : "read";
}

}  // namespace tracegpu::arch
