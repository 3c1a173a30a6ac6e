#include "capture/arch/cpu.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "capture/proc_files.h"

namespace tracegpu::arch {
namespace {

// The order of pt_regs.
enum Word { r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, syscall, rip, cs, flags, rsp };

constexpr std::array<std::pair<Word, const char*>, 17> by_dwarf_number{{{rax, "rax"},
                                                                        {rdx, "rdx"},
                                                                        {rcx, "rcx"},
                                                                        {rbx, "rbx"},
                                                                        {rsi, "rsi"},
                                                                        {rdi, "rdi"},
                                                                        {rbp, "rbp"},
                                                                        {rsp, "rsp"},
                                                                        {r8, "r8"},
                                                                        {r9, "r9"},
                                                                        {r10, "r10"},
                                                                        {r11, "r11"},
                                                                        {r12, "r12"},
                                                                        {r13, "r13"},
                                                                        {r14, "r14"},
                                                                        {r15, "r15"},
                                                                        {rip, "rip"}}};

bool is_32_bit(const tg_registers& registers) { return (registers.words[cs] & 0xffff) == 0x23; }

}  // namespace

Address pc(const tg_registers& registers) { return Address{registers.words[rip]}; }
Address sp(const tg_registers& registers) { return Address{registers.words[rsp]}; }
void step_back(tg_registers& registers) { registers.words[rip]--; }

std::vector<Register> named_registers(const tg_registers& registers) {
  std::vector<Register> named;
  named.reserve(by_dwarf_number.size() + 1);
  for (const auto& [word, name] : by_dwarf_number) named.push_back({name, Address{registers.words[word]}});
  named.push_back({"eflags", Address{registers.words[flags]}});
  return named;
}

std::vector<std::uint64_t> dwarf_registers(const tg_registers& registers) {
  if (is_32_bit(registers)) return {};
  std::vector<std::uint64_t> values;
  values.reserve(by_dwarf_number.size());
  for (const auto& [word, name] : by_dwarf_number) values.push_back(registers.words[word]);
  return values;
}

std::optional<Syscall> current_syscall(const tg_registers& registers) {
  const auto number = static_cast<std::int64_t>(registers.words[syscall]);
  // The result register holds ENOSYS during a call, and EINTR or one of the kernel's restart codes after a signal.
  const auto error = -static_cast<std::int64_t>(registers.words[rax]);
  // A write that fails with EPIPE is itself what raises the signal.
  const bool interrupted = error == EINTR || error == EPIPE || (error >= 512 && error <= 516);
  if (number < 0 || (error != ENOSYS && !interrupted)) return std::nullopt;
  if (is_32_bit(registers)) return Syscall{fmt::format("32-bit syscall {}", number), {}};
  Syscall call{syscall_name(number), {}};
  for (const Word word : {rdi, rsi, rdx, r10}) call.arguments.push_back(Address{registers.words[word]});
  return call;
}

std::array<std::uint64_t, 6> syscall_arguments(const tg_registers& registers) {
  const auto& words = registers.words;
  return {words[rdi], words[rsi], words[rdx], words[r10], words[r8], words[r9]};
}

void set_syscall(tg_registers& registers, std::int64_t number, const std::array<std::uint64_t, 6>& arguments,
                 Address sp, Address pc) {
  std::size_t next = 0;
  if (number >= 0) {
    for (const Word word : {rdi, rsi, rdx, r10, r8, r9}) registers.words[word] = arguments[next++];
    registers.words[rax] = -ENOSYS;
  }
  registers.words[syscall] = number;
  registers.words[rsp] = tracegpu::number(sp);
  registers.words[rip] = tracegpu::number(pc);
}

std::vector<std::uint64_t> data_registers(const tg_registers& registers) {
  std::vector<std::uint64_t> values(registers.words + r15, registers.words + rdi + 1);
  values.push_back(registers.words[rsp]);
  return values;
}

std::string cpu_name() { return cpu_field("model name"); }
std::string cpu_features() { return cpu_field("flags"); }

std::uint64_t sampled_register_mask() { return 0xff0fff; }

tg_registers registers_of_sample(std::span<const std::uint64_t> words) {
  // The order of perf_event_x86_regs. The stack segment, which has no use here, lands on the system call's number.
  constexpr Word order[] = {rax, rbx,     rcx, rdx, rsi, rdi, rbp, rsp, rip, flags,
                            cs,  syscall, r8,  r9,  r10, r11, r12, r13, r14, r15};
  tg_registers registers{};
  for (std::size_t i = 0; i < words.size(); i++) registers.words[order[i]] = words[i];
  registers.words[syscall] = -1;
  return registers;
}

std::string access_of(const tg_fault& fault) {
  constexpr std::uint64_t page_fault = 14;
  const bool from_this_trap =
      (fault.signal == SIGSEGV || fault.signal == SIGBUS) && fault.code > 0 && fault.code != SI_KERNEL;
  if (!from_this_trap || fault.trap != page_fault) return {};
  if ((fault.error_code & 0x10) != 0) return "fetch";
  return (fault.error_code & 0x2) != 0 ? "write" : "read";
}

}  // namespace tracegpu::arch
