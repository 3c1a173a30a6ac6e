#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <span>

namespace tracegpu {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t size = 0;  // 0 when the bytes are not UTF-8
};

Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t size = std::countl_one(lead);
  if (size < 2 || size > 4 || size > bytes.size()) return {};
  char32_t code = lead & (0x7fU >> size);
  for (const char byte : bytes.substr(1, size - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code = code << 6 | (byte & 0x3f);
  }
  constexpr char32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  if (code < smallest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return {code, size};
}

bool acts_on_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view bytes, bool controls_too) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Character next = first_character(bytes);
    const std::string_view piece = bytes.substr(0, std::max<std::size_t>(next.size, 1));
    if (next.size == 0 || (controls_too && acts_on_terminal(next.code))) {
      for (const char byte : piece) text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    } else {
      text += piece;
    }
    bytes.remove_prefix(piece.size());
  }
  return text;
}

struct Unit {
  std::string_view spellings;
  double value;
};

// Sums terms such as "1h30m". The first unit is that of a bare number.
std::optional<double> parse_quantity(std::string_view typed, std::span<const Unit> units) {
  std::string text;
  for (const char c : typed) text += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::string_view rest = text;
  const auto skip_spaces = [&] { rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size())); };
  std::optional<double> total;
  for (skip_spaces(); !rest.empty(); skip_spaces()) {
    double amount = 0;
    const auto parsed = std::from_chars(rest.begin(), rest.end(), amount, std::chars_format::fixed);
    if (parsed.ec != std::errc{} || !(amount >= 0)) return std::nullopt;
    rest.remove_prefix(parsed.ptr - rest.begin());
    skip_spaces();
    const std::string_view name = rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    rest.remove_prefix(name.size());
    if (name.empty() && (total || !rest.empty())) return std::nullopt;
    const auto unit = std::ranges::find_if(
        units, [&](const Unit& u) { return name.empty() || std::ranges::count(split(u.spellings, ' '), name) > 0; });
    if (unit == units.end()) return std::nullopt;
    total = total.value_or(0) + amount * unit->value;
  }
  return total && *total < 4e18 ? total : std::nullopt;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](char byte) { return (byte & 0x80) == 0; })) return std::string(bytes);
  return escape(bytes, false);
}

std::string printable(std::string_view bytes) { return escape(bytes, true); }

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string shortened(std::string_view text, std::size_t size) {
  if (text.size() <= size) return std::string(text);
  while (size > 0 && (text[size] & 0xc0) == 0x80) size--;
  return std::string(text.substr(0, size)) + "...";
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string hex(std::uint64_t value) { return fmt::format("{:#x}", value); }

std::string hex_bytes(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

std::string format_duration(Duration duration) {
  const double seconds = std::abs(std::chrono::duration<double>(duration).count());
  if (seconds < 0.001) return fmt::format("{:.0f} us", seconds * 1e6);
  if (seconds < 0.01) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  if (seconds < 2 * 3600) return fmt::format("{:.0f} min", seconds / 60);
  if (seconds < 48 * 3600) return fmt::format("{:.1f} h", seconds / 3600);
  return fmt::format("{:.1f} days", seconds / 86400);
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return count_of(bytes, "byte");
  auto amount = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.{}f} {}iB", amount, amount < 10 && std::abs(amount - std::round(amount)) >= 0.05 ? 1 : 0,
                     prefixes[0]);
}

std::optional<Duration> parse_duration(std::string_view text) {
  constexpr Unit units[] = {
      {"s sec secs second seconds", 1e9}, {"ms msec", 1e6},        {"m min mins minute minutes", 60e9},
      {"h hr hrs hour hours", 3600e9},    {"d day days", 86400e9}, {"w wk week weeks", 7 * 86400e9}};
  const auto ns = parse_quantity(text, units);
  return ns ? std::optional(Duration{static_cast<std::int64_t>(*ns)}) : std::nullopt;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  constexpr Unit units[] = {{"b byte bytes", 1},
                            {"k kb ki kib", 1 << 10},
                            {"m mb mi mib", 1 << 20},
                            {"g gb gi gib", 1 << 30},
                            {"t tb ti tib", 0x1p40}};
  const auto bytes = parse_quantity(text, units);
  return bytes ? std::optional(static_cast<std::uint64_t>(*bytes)) : std::nullopt;
}

bool is_within(std::string_view path, std::string_view folder) {
  return !folder.empty() && path.starts_with(folder) &&
         (path.size() == folder.size() || folder.ends_with('/') || path[folder.size()] == '/');
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace tracegpu
