// trace-gpu report
#include <unistd.h>

#include "diagnose/diagnose.h"
#include "examine/commands.h"
#include "examine/console.h"
#include "examine/files/analyse.h"
#include "examine/files/input_files.h"
#include "examine/files/output_file.h"
#include "examine/own_process.h"
#include "render/html/report.h"
#include "render/json/report.h"
#include "render/text/recordings.h"

namespace tracegpu {

int run_report(const ReportOptions& options) {
  exit_when_out_of_memory();
  InputFiles files(options.files);
  std::optional<OutputFile> html;
  if (!options.html.empty()) html.emplace(options.html, invoking_user());
  std::optional<OutputFile> json;
  if (!options.json_output.empty()) json.emplace(options.json_output, invoking_user());
  LaterNames names(options.symbols);
  GivenDumps dumps(options.gpu_dumps);
  HtmlReport drawn;
  std::deque<Timeline> timelines;
  std::vector<Analysis> analyses;
  files.for_each([&](RecordingReader& reader) {
    analyses.push_back(
        analyse(reader, timelines, html ? &drawn : nullptr, files.holds_several_recordings(), names, &dumps));
  });
  dumps.require_all_taken();
  if (!names.trouble().empty()) say(names.trouble());

  diagnose(analyses, options.clock_error);
  if (options.json) {
    write_json_report(analyses, options.clock_error, print);
  } else if (html) {
    html->write(drawn.page(analyses, options.clock_error, options.all));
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
