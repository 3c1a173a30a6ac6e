// A pointer holds text, a number or an allocator's fill pattern, or a return address was overwritten.
#include <array>
#include <bit>
#include <cmath>

#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

struct Filler {
  std::uint32_t pattern;
  std::string_view meaning;
};

constexpr Filler fillers[] = {
    {0xdddddddd, "with which Python's debug allocator fills freed memory"},
    {0xcdcdcdcd, "with which Python's debug allocator fills new memory"},
    {0xfdfdfdfd, "with which Python's debug allocator guards the ends of a block"},
    {0x5a5a5a5a, "with which jemalloc fills freed memory"},
    {0xa5a5a5a5, "with which jemalloc fills new memory"},
    {0xbebebebe, "with which AddressSanitizer fills new memory"},
    {0xdeadbeef, "that programs use to mark freed or unset memory"},
    {0xbaadf00d, "that programs use to mark unset memory"},
};

// "the text \"JOB_SETT\"". Empty if the value looks like nothing in particular.
std::string what_it_holds(std::uint64_t value) {
  const auto low = static_cast<std::uint32_t>(value), high = static_cast<std::uint32_t>(value >> 32);
  for (const Filler& filler : fillers) {
    if (high == filler.pattern || (high == 0 && low == filler.pattern))
      return fmt::format("the pattern {:#x}, {}", filler.pattern, filler.meaning);
  }
  const auto bytes = std::bit_cast<std::array<char, 8>>(value);
  const std::string_view text(bytes.data(), std::ranges::find(bytes, '\0') - bytes.begin());
  // Six characters that end in U or V could be the address of a program that is position-independent.
  const bool long_enough =
      text.size() > 6 || (text.size() == 6 && value >> 48 == 0 && text[5] != 'U' && text[5] != 'V');
  if (long_enough && std::ranges::all_of(text, [](char c) { return (c >= ' ' && c <= '~') || c == '\n'; }))
    return fmt::format("the text \"{}\"", printable(text));
  if (arch::is_canonical(Address{value})) return {};
  if (std::ranges::count(bytes, bytes[0]) == 8) return fmt::format("the byte {:#04x} over and over", value & 0xff);
  const auto is_ordinary = [](double number) { return std::abs(number) > 1e-6 && std::abs(number) < 1e9; };
  if (is_ordinary(std::bit_cast<float>(low)) && is_ordinary(std::bit_cast<float>(high)))
    return fmt::format("floating-point data, such as {:g} and {:g}", std::bit_cast<float>(low),
                       std::bit_cast<float>(high));
  if (is_ordinary(std::bit_cast<double>(value)))
    return fmt::format("floating-point data, such as {:g}", std::bit_cast<double>(value));
  return {};
}

Finding smashed_stack(const Case& it) {
  return {.id = "corrupt-pointer",
          .confidence = Confidence::likely,
          .summary = "a return address had been overwritten, as happens when a buffer on the stack overflows",
          .evidence = {fmt::format("It faulted as it returned{}.",
                                   it.frames.empty() ? "" : " from " + describe(it.frames[0]))},
          .advice =
              "check the sizes of that function's local arrays, and what it copies into them. "
              "-fstack-protector-strong or AddressSanitizer stops at the overflow.",
          .explains = {"concurrent-access"}};
}

}  // namespace

Verdict corrupt_pointer(const Case& it) {
  if (it.fault == nullptr || it.site.mapping || it.site.unmapping != nullptr) return std::nullopt;
  if (it.origin && it.origin->access.kind == arch::Access::Kind::return_from_call) return smashed_stack(it);
  if (!it.origin && !it.address) return std::nullopt;
  const Address pointer = it.origin ? it.origin->pointer : *it.address;
  const std::string content = it.origin && it.origin->home != nullptr ? "" : what_it_holds(number(pointer));
  if (content.empty()) return std::nullopt;
  return Finding{.id = "corrupt-pointer",
                 .confidence = Confidence::likely,
                 .summary = "it followed a pointer that had been overwritten with other data, or was never set",
                 .evidence = {fmt::format("The pointer was {}, which is {}.", hex(pointer), content)},
                 .advice =
                     "look for an object that was used after it was freed, a buffer beside it that overflowed, or an "
                     "argument of the wrong type. The data in the pointer may hint at what overwrote it. "
                     "AddressSanitizer catches the first two.",
                 .explains = {"null-pointer"}};
}

}  // namespace tracegpu::rules
