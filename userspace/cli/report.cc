// trace-gpu report
#include <fmt/core.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/input_files.h"
#include "cli/options.h"
#include "cli/output_file.h"
#include "diagnose/diagnose.h"
#include "recording/reader.h"
#include "render/chart.h"
#include "render/html.h"
#include "render/json.h"
#include "render/text_recordings.h"

namespace tracegpu {
namespace {

// Reads the recording into a new one of `timelines`, and draws it too if there is a canvas.
Analysis analyse(const std::string& path, std::deque<Timeline>& timelines, Canvas* canvas, bool among_others) {
  RecordingReader reader(path);
  Timeline& timeline = timelines.emplace_back(reader.header());
  std::optional<Chart> chart;
  if (canvas != nullptr) chart.emplace(*canvas, timeline, Placement{timelines.size() - 1, among_others});
  while (const auto event = reader.next()) chart ? chart->add(*event) : timeline.apply(*event);
  if (!reader.damage().empty()) say(fmt::format("{} {}; this report covers what comes before", path, reader.damage()));
  Analysis analysis{&timeline, diagnose(timeline), !reader.damage().empty()};
  if (chart) chart->finish(analysis.incidents, citations_for, reader.damage());
  return analysis;
}

}  // namespace

int run_report(const ReportOptions& options) {
  const std::vector<std::string> files = distinct_files(options.files);
  std::optional<OutputFile> html;
  if (!options.html.empty()) html.emplace(options.html, invoking_user());
  HtmlCanvas canvas(files.size());
  std::deque<Timeline> timelines;
  std::vector<Analysis> analyses;
  for (const std::string& path : files)
    analyses.push_back(analyse(path, timelines, html ? &canvas : nullptr, files.size() > 1));

  if (options.json) {
    print(json_report(analyses, options.clock_error));
  } else if (html) {
    html->write(html_report(canvas, analyses, options.clock_error, options.all));
    html->commit();
  } else {
    Page page = page_for(STDOUT_FILENO, options.all);
    write_reports(page, analyses, options.clock_error);
    print(page.text());
  }
  return 0;
}

}  // namespace tracegpu
