// The CPU refused an instruction: it lacks that feature, or the compiler put a trap there.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict illegal_instruction(const Case& it) {
  if (it.fault == nullptr || (it.fault->signal != SIGILL && it.fault->signal != SIGTRAP)) return std::nullopt;
  const auto instruction = it.cpu.decode(it.fault->code_bytes);
  // Which signal a compiler's trap raises depends on the CPU.
  if (instruction ? instruction->checks_return_address || (it.fault->signal == SIGTRAP && !instruction->is_trap)
                  : it.fault->signal == SIGTRAP)
    return std::nullopt;
  Finding finding{.id = "illegal-instruction", .summary = "the CPU refused an instruction"};
  const std::string where = it.frames.empty() ? hex(it.fault->snapshot.pc) : describe(it.frames[0]);
  if (!instruction) {
    finding.evidence = {
        fmt::format("The bytes in {} are {}.", where,
                    it.fault->code_bytes.empty() ? "unknown" : "no instruction: " + it.fault->code_bytes)};
    finding.advice = "look for a corrupt function pointer, or code that was overwritten.";
    return finding;
  }
  finding.evidence = {fmt::format("The instruction is `{}`, in {}.", instruction->text, where)};
  const Header& host = it.timeline.header();
  if (instruction->is_trap) {
    finding.summary = "it reached a trap that the compiler put there on purpose";
    finding.advice = "look at that line for a failed check, or for undefined behaviour such as a missing return.";
  } else if (!instruction->feature.empty() && !host.cpu_flags.empty() &&
             std::ranges::count(split(host.cpu_flags, ' '), instruction->feature) == 0) {
    finding.summary = fmt::format("it ran an instruction that needs {}, which this CPU lacks", instruction->feature);
    finding.evidence.push_back(fmt::format("The CPU is {}.", host.cpu));
    finding.advice =
        "build for this CPU (no -march=native on another machine), and unset whatever forces a code path, such as "
        "ATEN_CPU_CAPABILITY.";
  } else {
    if (!instruction->feature.empty())
      finding.evidence.push_back(fmt::format("It belongs to {}.", instruction->feature));
    finding.advice = "check that this CPU has the instruction, and that the kernel or the hypervisor has turned it on.";
  }
  return finding;
}

}  // namespace tracegpu::rules
