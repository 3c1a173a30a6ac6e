// Where trace-gpu's own words go.
#pragma once

#include <string_view>

#include "base/error.h"
#include "render/text/page.h"

namespace tracegpu {

// Colour only on a terminal, and not with NO_COLOR.
Page page_for(int fd, bool all = false);

// Throws if it cannot be written.
void print(std::string_view text);

}  // namespace tracegpu
