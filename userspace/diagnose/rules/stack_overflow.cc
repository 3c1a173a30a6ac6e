// The thread ran off the end of its stack.
#include <fmt/format.h>

#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

// One frame can be large enough to jump the guard page.
constexpr std::uint64_t largest_jump = 64 << 20;

const Mapping* stack_above(const Case& it) {
  const auto& mappings = it.process.memory.content().mappings;
  const Address own = it.incident.thread->origin.stack_pointer;
  for (auto next = mappings.upper_bound(*it.address);
       next != mappings.end() && next->first - *it.address < largest_jump; ++next) {
    const Mapping& mapping = next->second;
    const bool is_main = mapping.path == "[stack]" && it.incident.thread->tid == leader_of(it.process.pid());
    if (is_main || (own > *it.address && mapping.range.contains(own))) return &mapping;
    // A coroutine's stack is known only by the guard page under it.
    const bool guarded =
        it.site.mapping && it.site.mapping->range.end == next->first && it.site.mapping->range.size() <= 0x10000;
    if (guarded && mapping.protection.starts_with("rw") && next->first - *it.address <= it.page_size) return &mapping;
  }
  return nullptr;
}

std::string describe_recursion(const std::vector<Frame>& frames) {
  for (std::size_t at = 0; at < frames.size() && at < 64; at++) {
    const Repetition repetition = repetition_at(frames, at);
    if (repetition.times < 8) continue;
    std::vector<std::string> names;
    for (std::size_t i = 0; i < repetition.length && names.size() < 4; i++) {
      const std::string name = short_name(frames[at + i]);
      if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
    }
    if (names.empty()) names.push_back(place_of(frames[at]));
    return fmt::format("A cycle of {} repeats at least {} times: {}.", count_of(repetition.length, "frame"),
                       repetition.times, fmt::join(names, ", "));
  }
  return {};
}

}  // namespace

Verdict stack_overflow(const Case& it) {
  if (!it.address || it.incident.signal() != SIGSEGV || it.fault->access == "fetch") return std::nullopt;
  const Address sp = it.fault->snapshot.sp;
  const Mapping* stack = stack_above(it);
  // The access is to the thread's newest frame, and that frame reaches below the stack.
  if (stack == nullptr || *it.address + 256 < sp || sp > stack->range.start + 256 ||
      stack->range.start + 256 - sp > largest_jump)
    return std::nullopt;
  const std::string recursion = describe_recursion(it.frames);
  // A stack pointer far outside the stack may be corrupt, unless the frames behind it make sense.
  const bool at_the_edge = stack->range.start + 256 - sp < 0x20000;
  // The main stack grows as it is used, so a frame that jumps far past its end does not show how large it may be.
  const std::string size = at_the_edge || stack->path != "[stack]"
                               ? " of " + format_size(stack->range.size())
                               : ", with one frame of about " + format_size(stack->range.start - sp);
  Finding finding{
      .id = "stack-overflow",
      .confidence = at_the_edge || !recursion.empty() ? Confidence::observed : Confidence::likely,
      .summary = fmt::format("thread {} overflowed its stack{}", it.incident.thread->tid, size),
      .evidence = {fmt::format("It {}, {} below the stack, where its stack pointer was.", it.access(),
                               format_size(stack->range.start - *it.address))},
      .advice = fmt::format("{}, or give the thread a larger stack (ulimit -s, threading.stack_size).",
                            recursion.empty() ? "move large local arrays to the heap" : "bound the recursion"),
      .explains = {"crash-in-allocator", "no-access-mapping", "use-after-unmap", "concurrent-access",
                   "thread-lost-in-fork", "memory-lost-in-fork"}};
  if (!recursion.empty()) finding.evidence.push_back(recursion);
  return finding;
}

}  // namespace tracegpu::rules
