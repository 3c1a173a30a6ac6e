// Distinct types for the numbers that are easily swapped.
#pragma once

#include <chrono>
#include <cstdint>
#include <type_traits>

namespace tracegpu {

enum class Pid : std::int32_t {};
enum class Tid : std::int32_t {};
enum class Address : std::uint64_t {};

// CLOCK_MONOTONIC, the clock of every event.
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

template <class Id>
requires std::is_enum_v<Id>
constexpr auto number(Id id) { return static_cast<std::underlying_type_t<Id>>(id); }

constexpr Tid leader_of(Pid pid) { return Tid{number(pid)}; }
constexpr Time time_from_ns(std::uint64_t ns) { return Time{Duration{ns}}; }

constexpr Address operator+(Address address, std::uint64_t bytes) { return Address{number(address) + bytes}; }
constexpr std::uint64_t operator-(Address high, Address low) { return number(high) - number(low); }

// Found by fmt, so that a pid or a tid formats as its number.
constexpr std::int32_t format_as(Pid pid) { return number(pid); }
constexpr std::int32_t format_as(Tid tid) { return number(tid); }

}  // namespace tracegpu
