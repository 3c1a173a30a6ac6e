// An instruction that needs an aligned address was given another.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict misaligned_access(const Case& it) {
  // Where the CPU says so itself, as arm64 does, it is about an atomic instruction or the stack pointer.
  if (it.address && it.fault->signal == SIGBUS && it.fault->code == BUS_ADRALN && it.fault->access != "fetch") {
    return Finding{
        .id = "misaligned-access",
        .summary = fmt::format("an instruction that needs an aligned address was given {}", hex(*it.address)),
        .advice =
            "look for an atomic variable, a mutex or a reference count in a packed struct or at an odd offset of a "
            "buffer. x86-64 lets that pass.",
        .explains = {"concurrent-access"}};
  }
  if (!it.origin || it.address || !it.origin->access.must_be_aligned) return std::nullopt;
  const arch::Access& access = it.origin->access;
  const std::uint64_t excess = number(access.address) % access.size;
  // A wild pointer is mostly misaligned too.
  if (excess == 0 || readable_at(it, access.address) == nullptr) return std::nullopt;
  return Finding{
      .id = "misaligned-access",
      .summary = fmt::format("a vector instruction was given an address that is not aligned to {} bytes", access.size),
      .evidence = {fmt::format("The instruction is `{}`, and its address, {}, is {} past a multiple of {}.",
                               access.instruction, hex(access.address), count_of(excess, "byte"), access.size)},
      .advice =
          access.through_stack_pointer
              ? "the stack itself is misaligned: look for assembly or generated code among the callers."
              : "allocate the data aligned, copy a view that starts at an odd offset, or use unaligned loads. With "
                "Eigen, build every library with the same -march and alignment flags.",
      .explains = {"concurrent-access"}};
}

}  // namespace tracegpu::rules
