// The JSON report. docs/report.schema.json describes its keys, which keep their meaning in every release.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "incidents/job/analysis.h"

namespace tracegpu {

// One object for all the recordings, in ASCII, with a newline. It is given to `sink` a piece at a time.
void write_json_report(const std::vector<Analysis>& analyses, Duration clock_error,
                       const std::function<void(std::string_view)>& sink);
// The same, as one string.
std::string json_report(const std::vector<Analysis>& analyses, Duration clock_error = default_clock_error);

}  // namespace tracegpu
