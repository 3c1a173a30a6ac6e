// The one way in which the tables match text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tracegpu {

// Whether `pattern` occurs in `text`. A "*" in it stands for any run of characters, a "^" at its start for the start of
// the text, and a "$" at its end for the end.
bool matches_pattern(std::string_view text, std::string_view pattern);

using Patterns = std::vector<std::string>;
bool matches_any(std::string_view text, const Patterns& patterns);

}  // namespace tracegpu
