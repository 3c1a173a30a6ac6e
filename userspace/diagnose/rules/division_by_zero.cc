// The CPU trapped on arithmetic.
//
// [division-by-zero] An integer was divided by zero.
// [division-overflow] The quotient of an integer division did not fit its type.
// [floating-point-trap] A floating-point operation trapped, because traps had been turned on.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict division_by_zero(const Case& it) {
  if (it.fault == nullptr || it.fault->signal != SIGFPE) return std::nullopt;
  if (it.fault->code != FPE_INTDIV) {
    const char* what = it.fault->code == FPE_FLTDIV   ? "divided by zero"
                       : it.fault->code == FPE_FLTOVF ? "overflowed"
                       : it.fault->code == FPE_FLTINV ? "was invalid, and would have given a NaN"
                                                      : "raised an exception";
    return Finding{.id = "floating-point-trap",
                   .summary = fmt::format("a floating-point operation {}, and such traps had been turned on", what),
                   .advice =
                       "check that operation's inputs. If the result is harmless, find who turned traps on: a call "
                       "of feenableexcept, or a library built with -ffpe-trap."};
  }
  const auto division = arch::faulting_division(*it.fault);
  Finding finding{.id = "division-by-zero",
                  .summary = "it divided an integer by zero",
                  .advice =
                      "find what left the divisor zero: often an empty batch or tensor, or a count, a stride or a "
                      "number of workers that is 0.",
                  .explains = {"concurrent-access"}};
  if (!division || !division->divisor) {
    finding.confidence = Confidence::likely;
    finding.evidence = {
        "The divisor was not captured. A quotient that is too large for its type traps in the same way."};
    return finding;
  }
  finding.evidence = {
      fmt::format("The instruction is `{}`, and the divisor was {}.", division->instruction, *division->divisor)};
  if (*division->divisor != 0) {
    finding.id = "division-overflow";
    finding.summary = "an integer division overflowed, as the most negative number divided by -1 does";
    finding.advice = "check for that case before the division or the remainder, or use a wider type.";
  }
  return finding;
}

}  // namespace tracegpu::rules
