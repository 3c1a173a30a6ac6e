// What the rules about a slow rank share.
#pragma once

#include "diagnose/rule.h"
#include "phrases/time.h"

namespace tracegpu {

inline const Slow& slow_of(const Case& it) { return std::get<Slow>(it.incident.what); }

// Says who holds up whom, by how much and with what. `reason` completes that sentence. The confidence is lowered where
// another rank could be the slow one.
Finding finding_on_slow_rank(const Slow& slow, std::string id, const std::string& reason, std::string advice,
                             Confidence confidence = Confidence::likely);

}  // namespace tracegpu
