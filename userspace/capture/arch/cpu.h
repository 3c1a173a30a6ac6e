// All that the collector knows of the CPU. Of the files here, the build takes those that are named after its target.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <array>
#include <span>
#include "bpf/records.h"
#include "timeline/process.h"

namespace tracegpu::arch {

Address pc(const tg_registers& registers);
Address sp(const tg_registers& registers);
// Moves the pc from a return address into the call before it.
void step_back(tg_registers& registers);
std::vector<Register> named_registers(const tg_registers& registers);
// Empty for a 32-bit process.
std::vector<std::uint64_t> dwarf_registers(const tg_registers& registers);

// Empty for a negative number, which stands for none.
std::string syscall_name(std::int64_t number);
// The call that the thread is in, or that a signal has just interrupted.
std::optional<Syscall> current_syscall(const tg_registers& registers);

// The six arguments of that call.
std::array<std::uint64_t, 6> syscall_arguments(const tg_registers& registers);
// Puts in what /proc/PID/syscall gives of a blocked thread: the call's number, its arguments, the sp and the pc.
void set_syscall(tg_registers& registers, std::int64_t number, const std::array<std::uint64_t, 6>& arguments,
                 Address sp, Address pc);
// The registers that a called function must preserve. In a blocked thread they hold its callers' values.
inline std::vector<std::uint64_t> preserved_registers(const tg_registers& registers) {
  return {registers.words + TG_FIRST_PRESERVED, registers.words + TG_FIRST_PRESERVED + TG_PRESERVED_COUNT};
}
// All the general ones but the pc and the flags.
std::vector<std::uint64_t> data_registers(const tg_registers& registers);
// Which registers to ask of a perf sample, and those registers from the words that it gives for them.
std::uint64_t sampled_register_mask();
tg_registers registers_of_sample(std::span<const std::uint64_t> words);
// A function may keep data this far below the stack pointer, if its CPU's convention allows that at all.
inline constexpr std::uint64_t red_zone = 128;

// As /proc/cpuinfo has them.
std::string cpu_name();
std::string cpu_features();

// "read", "write" or "fetch"; empty if it was no page fault.
std::string access_of(const tg_fault& fault);

}  // namespace tracegpu::arch
