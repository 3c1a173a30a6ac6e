// trace-gpu report
#include <unistd.h>

#include "diagnose/diagnose.h"
#include "examine/commands.h"
#include "examine/console.h"
#include "examine/files/input_files.h"
#include "examine/files/output_file.h"
#include "examine/own_process.h"
#include "incidents/waits/hangs.h"
#include "recording/reader.h"
#include "render/chart/chart.h"
#include "render/html/report.h"
#include "render/json/report.h"
#include "render/text/recordings.h"
#include "stacks/symbols/later_names.h"

namespace tracegpu {
namespace {

// Reads the recording into a new one of `timelines`, and draws it too if there is a canvas.
Analysis analyse(RecordingReader& reader, std::deque<Timeline>& timelines, Canvas* canvas, bool among_others,
                 LaterNames& names) {
  Timeline& timeline = timelines.emplace_back(reader.header());
  std::optional<Chart> chart;
  if (canvas != nullptr) chart.emplace(*canvas, timeline, Placement{timelines.size() - 1, among_others});
  while (auto event = reader.next()) {
    if (auto* unwound = std::get_if<StackUnwound>(&event->what)) names.add_to(unwound->stack);
    chart ? chart->add(*event) : timeline.apply(*event);
  }
  for (const std::string& warning : reader.warnings("this report")) say(warning);
  Analysis analysis{&timeline, chart ? diagnose(timeline) : find_incidents(timeline), !reader.damage().empty()};
  if (chart) chart->finish(analysis.incidents, reader.damage());
  return analysis;
}

}  // namespace

int run_report(const ReportOptions& options) {
  exit_when_out_of_memory();
  InputFiles files(options.files);
  std::optional<OutputFile> html;
  if (!options.html.empty()) html.emplace(options.html, invoking_user());
  std::optional<OutputFile> json;
  if (!options.json_output.empty()) json.emplace(options.json_output, invoking_user());
  LaterNames names(options.symbols);
  HtmlCanvas canvas;
  std::deque<Timeline> timelines;
  std::vector<Analysis> analyses;
  files.for_each([&](RecordingReader& reader) {
    canvas.begin_recording();
    analyses.push_back(analyse(reader, timelines, html ? &canvas : nullptr, files.holds_several_recordings(), names));
  });
  if (!names.trouble().empty()) say(names.trouble());

  diagnose(analyses, options.clock_error);
  if (options.json) {
    write_json_report(analyses, options.clock_error, print);
  } else if (html) {
    html->write(html_report(canvas, analyses, options.clock_error, options.all));
    html->commit();
  } else {
    Page page = page_for(STDOUT_FILENO, options.all);
    write_reports(page, analyses, options.clock_error);
    print(page.text());
  }
  if (json) {
    write_json_report(analyses, options.clock_error, [&](std::string_view text) { json->write(text); });
    json->commit();
  }
  const bool any = std::ranges::any_of(analyses, [](const Analysis& each) { return !each.incidents.empty(); });
  return number(options.fails_on_incident && any ? ExitStatus::incident : ExitStatus::ok);
}

}  // namespace tracegpu
