// The pointer was valid, and an index or a loop took it out of its buffer.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

Finding leaving_its_buffer(Confidence confidence, std::string summary, std::string evidence) {
  return {.id = "out-of-bounds",
          .confidence = confidence,
          .summary = std::move(summary),
          .evidence = {std::move(evidence)},
          .advice =
              "check the indexes, shapes and sizes that this code is given, since compiled code does not check them. "
              "AddressSanitizer, or NUMBA_BOUNDSCHECK=1 for numba, stops at the first bad access.",
          .explains = {"use-after-unmap", "no-access-mapping", "concurrent-access", "null-pointer", "corrupt-pointer",
                       "truncated-pointer"}};
}

std::string hint_about(const AddressOrigin& origin) {
  constexpr std::int64_t two_to_31 = std::int64_t{1} << 31;
  const std::int64_t index = origin.index.value_or(0);
  const bool large_home = origin.home->range.size() >= two_to_31 / 2;
  if (index >= -two_to_31 && index < -two_to_31 / 2 && large_home)
    return "In an array this large, such an index comes from a 32-bit integer that overflowed.";
  if (index >= 2 * two_to_31 - 65536 && index < 2 * two_to_31)
    return fmt::format("That index is {} taken as an unsigned 32-bit integer.", index - 2 * two_to_31);
  return {};
}

// Whether a program could have held a pointer to what is at the fault address.
bool site_has_a_story(const Case& it) {
  if (it.site.unmapping != nullptr) return it.incident.time - it.site.unmapping->time < 60s;
  if (!it.site.mapping) return false;
  const Mapping& mapping = *it.site.mapping;
  const bool guard_page =
      mapping.path.empty() && mapping.protection.starts_with("---") && mapping.range.size() <= 0x10000;
  return !guard_page && mapping.path.find(".so") == std::string::npos;
}

Verdict by_its_index(const Case& it, const AddressOrigin& origin) {
  const bool far = origin.index || origin.in_copy || std::abs(origin.offset()) >= std::int64_t{arch::page_size};
  if (origin.home == nullptr || !far || origin.home->range.contains(origin.address)) return std::nullopt;
  const Range memory = unbroken_memory(it, origin.pointer, origin.address);
  const bool forward = origin.offset() > 0;
  const bool at_the_edge =
      (forward ? origin.address - memory.end : memory.start - origin.address) <= 5 * arch::page_size;
  // A loop over two arrays may hold one pointer, and the distance from it to the other array in place of an index.
  const bool may_be_a_distance = origin.access.scale == 1 && !origin.in_copy && !at_the_edge && site_has_a_story(it);
  // The pointer may be older than what is now under it, and belong to the buffer that was freed.
  const bool may_be_stale = it.site.unmapping != nullptr && it.site.unmapping->range.contains(origin.pointer) &&
                            (!at_the_edge || origin.home->since < it.site.unmapping->time);
  const char* direction = forward ? "past the end" : "before the start";
  const bool by_element = origin.index && origin.access.scale > 1;
  const std::string summary =
      origin.in_copy ? fmt::format("a copy or a fill ran out of bounds, {} of its buffer", direction)
      : by_element   ? fmt::format("it indexed an array out of bounds: element {} is {}", *origin.index, direction)
                     : fmt::format("it went out of bounds, {} of a buffer", direction);
  Finding finding = leaving_its_buffer(
      may_be_a_distance || may_be_stale ? Confidence::possible : Confidence::likely, summary,
      fmt::format("It {} {}, which is {} {} a valid pointer, {}, into {}.", it.verb(), hex(origin.address),
                  format_size(forward ? origin.address - origin.pointer : origin.pointer - origin.address),
                  forward ? "after" : "before", hex(origin.pointer), describe(*origin.home)));
  if (by_element && forward) {
    finding.evidence.emplace_back(
        fmt::format("That memory has room for at most {} of {} from there.",
                    count_of((origin.home->range.end - origin.pointer) / origin.access.scale, "element"),
                    count_of(origin.access.scale, "byte")));
  }
  if (std::string hint = hint_about(origin); !hint.empty()) finding.evidence.emplace_back(std::move(hint));
  if (origin.in_copy && origin.access.length_if_copying < 0) finding.evidence.emplace_back("Its length was negative.");
  if (at_the_edge)
    finding.evidence.emplace_back("The buffer itself may end much sooner: a fault comes only where the memory does.");
  return finding;
}

// A loop that moves its pointer leaves no sound one behind. It faults on its first step out of readable memory.
Verdict by_running_on(const Case& it, const AddressOrigin& origin) {
  const arch::Access& access = origin.access;
  if (!it.address || origin.in_copy || origin.index || access.through_stack_pointer) return std::nullopt;
  const bool reaches_back = origin.home != nullptr && origin.offset() < 0;
  const bool forward = access.stride >= 0 && !reaches_back;
  const Address edge = arch::page_of(*it.address) + (forward ? 0 : arch::page_size);
  const std::uint64_t beyond = forward ? *it.address - edge : edge - *it.address - 1;
  const Mapping* left = readable_at(it, forward ? Address{number(edge) - 1} : edge);
  if (left == nullptr || left->range.contains(*it.address) || left->protection.find('x') != std::string::npos ||
      (!reaches_back && beyond >= std::max<std::uint64_t>(access.size, std::abs(access.stride)))) {
    return std::nullopt;
  }
  // The start of the next buffer is at this very address too, and so is a pointer to it once it has been freed.
  const bool came_from_inside = left->range.contains(origin.pointer);
  const bool is_newer = it.site.unmapping != nullptr && it.site.unmapping->range.contains(left->range.start) &&
                        left->since > it.site.unmapping->time;
  const bool sure = came_from_inside || is_newer || !site_has_a_story(it);
  if (!sure && access.stride == 0) return std::nullopt;
  return leaving_its_buffer(
      sure ? Confidence::likely : Confidence::possible,
      fmt::format("it ran out of bounds, {} of a buffer", forward ? "past the end" : "before the start"),
      fmt::format("It {}, in the first bytes {} {}. The buffer itself may end much sooner: a fault "
                  "comes only where the memory does.",
                  it.access(), forward ? "after" : "before", describe(*left)));
}

}  // namespace

Verdict out_of_bounds(const Case& it) {
  if (!it.origin || it.origin->access.kind != arch::Access::Kind::data || it.incident.signal() != SIGSEGV)
    return std::nullopt;
  // With no address, the CPU may as well have refused a misaligned one. And a pointer that is null is not sound.
  if ((!it.address && arch::is_canonical(it.origin->address)) || it.near_null()) return std::nullopt;
  Verdict verdict = by_its_index(it, *it.origin);
  if (!verdict) verdict = by_running_on(it, *it.origin);
  return verdict ? Verdict(it.needing_history(*verdict)) : std::nullopt;
}

}  // namespace tracegpu::rules
