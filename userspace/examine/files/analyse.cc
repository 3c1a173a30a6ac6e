#include "examine/files/analyse.h"

#include "base/error.h"
#include "diagnose/diagnose.h"
#include "render/chart/chart.h"

namespace tracegpu {

Analysis analyse(RecordingReader& reader, std::deque<Timeline>& timelines, Canvas* canvas, bool among_others,
                 LaterNames& names, GivenDumps* dumps) {
  Timeline& timeline = timelines.emplace_back(reader.header());
  std::optional<Chart> chart;
  if (canvas != nullptr) chart.emplace(*canvas, timeline, Placement{timelines.size() - 1, among_others});
  while (auto event = reader.next()) {
    if (auto* unwound = std::get_if<StackUnwound>(&event->what)) names.add_to(unwound->stack);
    chart ? chart->add(*event) : timeline.apply(*event);
  }
  for (const Event& event : dumps != nullptr ? dumps->take_for(timeline, among_others) : std::vector<Event>())
    timeline.apply(event);
  for (const std::string& warning : reader.warnings("this report")) say(warning);
  Analysis analysis{&timeline, chart ? diagnose(timeline) : find_incidents(timeline), !reader.damage().empty()};
  if (chart) chart->finish(analysis.incidents, reader.damage());
  return analysis;
}

}  // namespace tracegpu
