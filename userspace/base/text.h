// Text that comes from a traced process, and quantities as people read and type them.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace tracegpu {

// Bytes that are not UTF-8 become \xNN. Every string in an event has been through this.
std::string valid_utf8(std::string_view bytes);

// Also escapes what a terminal would act on: control characters and changes of direction.
std::string printable(std::string_view bytes);

// At most `size` bytes of it, cut between characters, and then "..." if there was more.
std::string shortened(std::string_view text, std::size_t size);

// As exec takes them, with a null at the end.
std::vector<char*> pointers_to(const std::vector<std::string>& strings);

std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes);
std::string_view base_name(std::string_view path);
// Whether the path is the folder, or something below it.
bool is_within(std::string_view path, std::string_view folder);

// None unless the whole of `text` is a number that fits.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto parsed = std::from_chars(text.begin(), text.end(), value, base);
  return parsed.ec == std::errc{} && parsed.ptr == text.end() ? std::optional(value) : std::nullopt;
}

std::string hex(std::uint64_t value);
inline std::string hex(Address address) { return hex(number(address)); }
std::string hex_bytes(std::string_view bytes);

// "1 thread", "2 threads".
std::string count_of(std::uint64_t count, std::string_view noun);
std::string format_duration(Duration duration);
std::string format_size(std::uint64_t bytes);

// "90", "1.5s", "500 ms", "1h30m". A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);
// "4096", "64k", "16 MiB". Every unit is a power of 1024.
std::optional<std::uint64_t> parse_size(std::string_view text);

}  // namespace tracegpu
