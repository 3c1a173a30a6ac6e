// Secrets that can be told by their own shape.
#pragma once

#include "capture/secrets/text.h"

namespace tracegpu::secrets {

// Adds the tokens, random strings, private keys and credentials of URLs in `text`.
void find_shapes(std::string_view text, Spans& found);

// Whether a value under a name such as "key" is more likely a secret than a word, a number or a path.
bool looks_like_a_secret(std::string_view value);

}  // namespace tracegpu::secrets
