// Reads a recording.
#pragma once

#include <string>

#include "timeline/timeline.h"

namespace tracegpu {

struct Recording {
  Timeline timeline;
  std::string damage;  // one line on why it stops early; empty if it is whole
};

// Throws if the file is not a recording that this version can read. One that is cut or damaged is read up to there.
Recording read_recording(const std::string& path);

}  // namespace tracegpu
