// Puts *** in place of whatever table.toml says is a secret. It takes time in proportion to the text, whatever that is.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tracegpu {

// Text must be masked before it is cut, because the start of a secret no longer looks like one.
std::string with_secrets_masked(std::string_view text);

// For a text that had been cut before it could be masked. A very long last word stays, since its shape can still be
// told.
std::string_view without_cut_word(std::string_view text);

// Masks a program's arguments, where one argument may say that the next is a secret.
std::vector<std::string> with_secrets_masked(const std::vector<std::string_view>& arguments);

}  // namespace tracegpu
