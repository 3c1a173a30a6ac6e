// trace-gpu report
#include <fmt/core.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/options.h"
#include "diagnose/diagnose.h"
#include "recording/reader.h"
#include "render/json.h"
#include "render/text.h"

namespace tracegpu {

int run_report(const ReportOptions& options) {
  std::deque<Recording> recordings;
  std::vector<Analysis> analyses;
  for (const std::string& path : options.files) {
    const Recording& recording = recordings.emplace_back(read_recording(path));
    if (!recording.damage.empty())
      say(fmt::format("{} {}; this report covers what comes before", path, recording.damage));
    analyses.push_back({&recording.timeline, diagnose(recording.timeline), !recording.damage.empty()});
  }
  if (options.json) {
    print(json_report(analyses));
    return 0;
  }
  Page page = page_for(STDOUT_FILENO, options.all);
  for (const Analysis& analysis : analyses) {
    write_report(page, *analysis.timeline, analysis.incidents);
    if (analysis.truncated) page.line("Note: The recording ends before the trace did.", Style::quiet);
  }
  print(page.text());
  return 0;
}

}  // namespace tracegpu
