// Secrets that are given to a name with "=" or ":".
#pragma once

#include "capture/secrets/text.h"

namespace tracegpu::secrets {

// Where a value with no quotes ends depends on what holds it.
enum class Source {
  message,
  argument,  // one of a program's, which no shell will split
  script,    // an argument that a shell will split
};

void find_assignments(std::string_view text, Source source, Spans& found);

// The end of the string whose quote, which may be escaped, is at `start`. It is `start` if there is no quote there.
std::size_t end_of_quoted(std::string_view text, std::size_t start);

}  // namespace tracegpu::secrets
