// trace-gpu export
#include <future>

#include "examine/commands.h"
#include "examine/console.h"
#include "examine/files/input_files.h"
#include "examine/files/output_file.h"
#include "examine/files/perfetto_export.h"
#include "examine/own_process.h"
#include "recording/reader.h"
#include "stacks/symbols/later_names.h"

namespace tracegpu {
namespace {

// Decoding takes about as long as drawing, so another thread decodes the next batch meanwhile.
void add_events(RecordingReader& reader, PerfettoExport& trace, LaterNames& names) {
  constexpr std::size_t batch_size = 2048;
  const auto read_into = [&](std::vector<Event> batch) {
    batch.clear();
    while (batch.size() < batch_size) {
      std::optional<Event> event = reader.next();
      if (!event) break;
      if (auto* unwound = std::get_if<StackUnwound>(&event->what)) names.add_to(unwound->stack);
      batch.push_back(std::move(*event));
    }
    return batch;
  };
  std::vector<Event> spare;
  std::vector<Event> batch = read_into({});
  while (batch.size() == batch_size) {
    auto next = std::async(read_into, std::move(spare));
    for (const Event& event : batch) trace.add(event);
    spare = std::exchange(batch, next.get());
  }
  for (const Event& event : batch) trace.add(event);
}

}  // namespace

int run_export(const ExportOptions& options) {
  exit_when_out_of_memory();
  InputFiles files(options.files);
  LaterNames names(options.symbols);
  OutputFile file(options.output, invoking_user());
  PerfettoExport trace([&](std::string_view bytes) { file.write(bytes); }, files.holds_several_recordings());
  files.for_each([&](RecordingReader& reader) {
    trace.begin_recording(reader.header());
    add_events(reader, trace, names);
    for (const std::string& warning : reader.warnings("the export")) say(warning);
    trace.end_recording(reader.damage());
  });
  if (!names.trouble().empty()) say(names.trouble());
  trace.finish(options.clock_error);
  file.commit();
  return 0;
}

}  // namespace tracegpu
