#pragma once

#include "diagnose/rule.h"

namespace tracegpu {

// Sixteen hex digits that are the same for the same failure on another run or host. They come from the signal and the
// names on the failing stack, and from no address, line number or finding, so a new rule does not change them.
std::string signature_of(const Case& it);

}  // namespace tracegpu
