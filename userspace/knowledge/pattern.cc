#include "knowledge/pattern.h"

#include <algorithm>

namespace tracegpu {

bool matches_pattern(std::string_view text, std::string_view pattern) {
  bool at_start = pattern.starts_with('^');
  pattern.remove_prefix(at_start ? 1 : 0);
  const bool at_end = pattern.ends_with('$');
  pattern.remove_suffix(at_end ? 1 : 0);
  for (;; at_start = false) {
    const std::size_t star = pattern.find('*');
    const std::string_view part = pattern.substr(0, star);
    if (star == std::string_view::npos && at_end) return at_start ? text == part : text.ends_with(part);
    const std::size_t at = (at_start ? text.substr(0, part.size()) : text).find(part);
    if (at == std::string_view::npos || star == std::string_view::npos) return at != std::string_view::npos;
    text.remove_prefix(at + part.size());
    pattern.remove_prefix(star + 1);
  }
}

bool matches_any(std::string_view text, const Patterns& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_pattern(text, pattern); });
}

}  // namespace tracegpu
