// trace-gpu export
#include <fmt/core.h>

#include "cli/console.h"
#include "cli/input_files.h"
#include "cli/options.h"
#include "cli/perfetto_export.h"
#include "recording/reader.h"

namespace tracegpu {

int run_export(const ExportOptions& options) {
  const std::vector<std::string> files = distinct_files(options.files);
  PerfettoExport trace(OutputFile(options.output, invoking_user()), files.size() > 1);
  for (const std::string& path : files) {
    RecordingReader reader(path);
    trace.begin_recording(reader.header());
    while (const auto event = reader.next()) trace.add(*event);
    if (!reader.damage().empty()) say(fmt::format("{} {}; the export covers what comes before", path, reader.damage()));
    trace.end_recording(reader.damage());
  }
  trace.finish(options.clock_error);
  return 0;
}

}  // namespace tracegpu
