// The CPU refused an instruction: it lacks that feature, or the compiler put a trap there.
#include "diagnose/arch/x86.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict illegal_instruction(const Case& it) {
  if (it.fault == nullptr || it.fault->signal != SIGILL) return std::nullopt;
  Finding finding{.id = "illegal-instruction", .summary = "the CPU refused an instruction"};
  const std::string where = it.frames.empty() ? hex(it.fault->snapshot.pc) : describe(it.frames[0]);
  const auto instruction = arch::decode(it.fault->code_bytes);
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
             !arch::has_feature(host.cpu_flags, instruction->feature)) {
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
