#include "diagnose/address_origin.h"

#include <fmt/core.h>

#include <bit>
#include <csignal>

#include "base/text.h"

namespace tracegpu {
namespace {

// Whether the pointer is in what the fault address is in, or was in.
bool shares_the_site(const IncidentView& view, Address pointer) {
  const AddressFacts& site = view.site;
  return (site.mapping && site.mapping->range.contains(pointer)) ||
         (site.unmapping != nullptr && site.unmapping->range.contains(pointer));
}

// glibc's copying routines are local symbols, so they have no name without its debug info.
bool may_be_copying(const IncidentView& view) {
  const Stack* stack = view.threads.empty() ? nullptr : view.threads[0].stack;
  if (stack == nullptr || stack->frames.empty() || !stack->frames[0].is(Role::c_library)) return false;
  const Frame& frame = stack->frames[0];
  const auto has = [&](std::string_view word) { return frame.function.find(word) != std::string::npos; };
  return is_runtime(frame) && (frame.function.empty() || has("memmove") || has("memcpy") || has("memset"));
}

// The start is believed only if the address is within the length of it, as when a copy begins at the far end; or else
// if all is there in between, since a copy touches every page on its way, a few at a time.
void look_for_start_of_copy(const IncidentView& view, AddressOrigin& origin) {
  const std::uint64_t reach = 5 * page_size_of(view);
  const std::optional<Address> start = origin.access.start_if_copying;
  if (!start || !may_be_copying(view)) return;
  constexpr std::int64_t longest_copy = std::int64_t{1} << 40;
  const std::int64_t length = origin.access.length_if_copying;
  const bool within_length =
      length > 0 && length < longest_copy && origin.address - *start < static_cast<std::uint64_t>(length);
  if (!shares_the_site(view, *start) && (!within_length || readable_at(view, *start) == nullptr)) {
    const Range passed = unbroken_memory(view, *start, origin.address);
    if (passed.size() == 0 || (origin.address - passed.end >= reach && passed.start - origin.address >= reach)) return;
  }
  origin.pointer = *start;
  origin.index.reset();
  origin.in_copy = true;
}

void choose_pointer(const IncidentView& view, AddressOrigin& origin) {
  const arch::Access& access = origin.access;
  origin.pointer = Address{access.base};
  // Code that is not position-independent names a global, or a global array, by its address.
  if (access.base == 0 && readable_at(view, Address(access.displacement)) != nullptr)
    origin.pointer = Address(access.displacement);
  if (!access.index) return;
  origin.index = *access.index;
  // With no scale, either term may be the pointer.
  const Address other{*access.index};
  const auto claim_of = [&](Address term) {
    return shares_the_site(view, term) ? 2 : readable_at(view, term) != nullptr ? 1 : 0;
  };
  if (access.scale == 1 && std::pair(claim_of(other), claim_of(other) > 0 ? number(other) : 0) >
                               std::pair(claim_of(origin.pointer), number(origin.pointer))) {
    origin.pointer = other;
    origin.index = access.base;
  }
}

}  // namespace

std::uint64_t page_size_of(const IncidentView& view) {
  return std::bit_floor(std::clamp<std::uint64_t>(view.timeline.header().page_size, 4 << 10, 64 << 10));
}

const Mapping* readable_at(const IncidentView& view, Address address) {
  const AddressSpace& memory = view.process.memory;
  const Mapping* mapping = memory.mapping_at(address, view.incident.time);
  if (mapping != nullptr) return mapping->protection.starts_with('r') ? mapping : nullptr;
  // The main stack grows with no record of it.
  const auto above = memory.content().mappings.upper_bound(address);
  const Fault* fault = view.incident.fault();
  const bool on_stack = fault != nullptr && above != memory.content().mappings.end() &&
                        above->second.path == "[stack]" && address >= fault->snapshot.sp &&
                        above->first - fault->snapshot.sp < 1 << 30;
  return on_stack ? &above->second : nullptr;
}

Range unbroken_memory(const IncidentView& view, Address address, Address towards) {
  constexpr int most_mappings = 512;
  const Mapping* first = readable_at(view, address);
  if (first == nullptr) return {address, address};
  Range range{std::min(first->range.start, address), first->range.end};
  for (int step = 0; step < most_mappings; step++) {
    const Mapping* next = readable_at(view, towards >= address ? range.end : Address{number(range.start) - 1});
    if (next == nullptr || next->range.contains(towards) || range.contains(towards)) break;
    range = {std::min(range.start, next->range.start), std::max(range.end, next->range.end)};
  }
  return range;
}

std::optional<AddressOrigin> origin_of_address(const IncidentView& view) {
  const Fault* fault = view.incident.fault();
  if (fault == nullptr || fault->code <= 0 || (fault->signal != SIGSEGV && fault->signal != SIGBUS))
    return std::nullopt;
  // A jump into memory that is there, or was, is no matter of a pointer's arithmetic.
  if (fault->access == "fetch" && (view.site.mapping || view.site.unmapping != nullptr)) return std::nullopt;
  const arch::Cpu& cpu = arch::cpu_named(view.timeline.header().architecture);
  std::optional<arch::Access> access = cpu.faulting_access(*fault);
  if (!access) return std::nullopt;
  AddressOrigin origin{.access = *access, .address = fault->address.value_or(access->address)};
  choose_pointer(view, origin);
  look_for_start_of_copy(view, origin);
  origin.home = readable_at(view, origin.pointer);
  origin.is_canonical = cpu.is_canonical(origin.pointer);
  return origin;
}

std::string describe(const AddressOrigin& origin) {
  const arch::Access& access = origin.access;
  const std::string instruction = fmt::format("The instruction is `{}`", access.instruction);
  if (access.kind == arch::Access::Kind::return_from_call) return instruction + ".";
  const std::string pointer =
      origin.pointer == Address{}
          ? "null"
          : hex(origin.pointer) + (origin.home != nullptr ? ", in " + describe(*origin.home) + "," : "");
  if (origin.index && *origin.index != 0) {
    // An instruction's displacement has 32 bits.
    const std::int64_t rest = static_cast<std::int32_t>(origin.address - origin.pointer -
                                                        static_cast<std::uint64_t>(*origin.index) * access.scale);
    return fmt::format("{}. Its address is {} plus {}{}{}.", instruction, pointer,
                       access.scale > 1 ? fmt::format("{} times ", access.scale) : "", *origin.index,
                       rest == 0 ? "" : fmt::format(", {} {}", rest > 0 ? "plus" : "minus", std::abs(rest)));
  }
  const std::int64_t offset = origin.offset();
  if (offset == 0)
    return origin.is_canonical ? instruction + "." : fmt::format("{}. Its address is {}.", instruction, pointer);
  const std::uint64_t distance = offset > 0 ? origin.address - origin.pointer : origin.pointer - origin.address;
  return fmt::format("{}. Its address is {} {} {}.", instruction, pointer, offset > 0 ? "plus" : "minus", distance);
}

}  // namespace tracegpu
