// Turns recordings into one Perfetto trace, an event at a time.
#pragma once

#include "incidents/job/ranks.h"
#include "incidents/pruning.h"
#include "knowledge/knowledge.h"
#include "render/chart/chart.h"
#include "render/perfetto/canvas.h"

namespace tracegpu {

// Its memory does not grow with the length of a recording. Any call throws what the sink does.
class PerfettoExport {
 public:
  PerfettoExport(std::function<void(std::string_view)> sink, bool several_recordings);

  void begin_recording(const Header& header);
  void add(const Event& event);
  // `damage` is the reader's.
  void end_recording(const std::string& damage);
  void finish(Duration clock_error = default_clock_error);

 private:
  PerfettoCanvas canvas_;
  Placement placement_;
  Timeline timeline_;
  std::optional<Chart> chart_;
  Growth growth_;
  std::vector<Rank> ranks_;
};

}  // namespace tracegpu
