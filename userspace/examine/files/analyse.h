// Turns a recording into its incidents.
#pragma once

#include "examine/files/gpu_dumps.h"
#include "incidents/job/analysis.h"
#include "recording/reader.h"
#include "render/html/report.h"
#include "stacks/symbols/later_names.h"

namespace tracegpu {

// Reads the recording into a new one of `timelines`, and draws it too if there is an HTML report.
Analysis analyse(RecordingReader& reader, std::deque<Timeline>& timelines, HtmlReport* html, bool among_others,
                 LaterNames& names, GivenDumps* dumps = nullptr);

}  // namespace tracegpu
