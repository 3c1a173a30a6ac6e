// Turns a recording into its incidents.
#pragma once

#include "examine/files/gpu_dumps.h"
#include "incidents/job/analysis.h"
#include "recording/reader.h"
#include "render/chart/canvas.h"
#include "stacks/symbols/later_names.h"

namespace tracegpu {

// Reads the recording into a new one of `timelines`, and draws it too if there is a canvas.
Analysis analyse(RecordingReader& reader, std::deque<Timeline>& timelines, Canvas* canvas, bool among_others,
                 LaterNames& names, GivenDumps* dumps = nullptr);

}  // namespace tracegpu
