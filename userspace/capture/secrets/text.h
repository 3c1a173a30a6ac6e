// What the searches for secrets share: classes of ASCII characters, and the parts of a text that they have found.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace tracegpu::secrets {

struct Span {
  std::size_t start = 0;
  std::size_t end = 0;
};
using Spans = std::vector<Span>;

inline constexpr std::string_view spaces = " \t\r\n";

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
inline bool is_alnum(char c) { return is_digit(c) || is_upper(c) || is_lower(c); }
inline bool is_name_character(char c) { return is_alnum(c) || c == '_' || c == '-' || c == '.'; }
inline bool is_quote(char c) { return c == '"' || c == '\''; }
inline char lowered(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }

// Each returns the text's size where the standard library would return npos.
inline std::size_t find_any(std::string_view text, std::string_view wanted, std::size_t from) {
  return std::min(text.find_first_of(wanted, from), text.size());
}
inline std::size_t skip_any(std::string_view text, std::string_view skipped, std::size_t from) {
  return std::min(text.find_first_not_of(skipped, from), text.size());
}
inline std::size_t skip_while(std::string_view text, std::size_t from, bool (*is_skipped)(char)) {
  while (from < text.size() && is_skipped(text[from])) from++;
  return from;
}

inline bool is_listed(const std::vector<std::string>& list, std::string_view word) {
  return std::ranges::find(list, word) != list.end();
}

}  // namespace tracegpu::secrets
