// A pointer was cut to 32 bits, as ctypes does when it is given no `restype`.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict truncated_pointer(const Case& it) {
  constexpr std::uint64_t window = std::uint64_t{1} << 32;
  if (!it.address || it.incident.code() != SEGV_MAPERR || it.incident.signal() != SIGSEGV || it.near_null() ||
      it.site.unmapping != nullptr || (it.origin && it.origin->home != nullptr)) {
    return std::nullopt;
  }
  const std::uint64_t pointer = number(it.origin ? it.origin->pointer : *it.address);
  const bool sign_extended = pointer >= -(window / 2);
  if (pointer < 0x10000 || (pointer >= window && !sign_extended)) return std::nullopt;

  // Any number has some chance of being the low half of an address that is mapped.
  const Mapping* match = nullptr;
  Address restored{};
  std::uint64_t mapped = 0;
  for (const auto& [start, mapping] : it.process.memory.content().mappings) {
    if (!mapping.protection.starts_with('r') || number(start) < window) continue;
    mapped += mapping.range.size();
    const Address candidate = start + static_cast<std::uint32_t>(pointer - number(start));
    if (mapping.range.contains(candidate) && (match == nullptr || mapping.range.size() < match->range.size())) {
      match = &mapping;
      restored = candidate;
    }
  }
  if (match == nullptr) return std::nullopt;
  const bool through_ctypes =
      std::ranges::any_of(it.frames, [](const Frame& frame) { return frame.module.starts_with("_ctypes."); });
  return Finding{.id = "truncated-pointer",
                 .confidence = through_ctypes || mapped < window / 16 ? Confidence::likely : Confidence::possible,
                 .summary = "it used a pointer that had been truncated to 32 bits",
                 .evidence = {fmt::format("It {}. With its upper half restored, the pointer is {}, in {}.", it.access(),
                                          hex(restored), describe(*match))},
                 .advice = through_ctypes
                               ? "set restype and argtypes of the ctypes functions that return or take the pointer, to "
                                 "c_void_p for instance. Without them, ctypes passes a C int."
                               : "find where the pointer is kept in an int: a cast, or a call of a C function that was "
                                 "not declared.",
                 .explains = {"concurrent-access", "corrupt-pointer", "crash-in-allocator"}};
}

}  // namespace tracegpu::rules
