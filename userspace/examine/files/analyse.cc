#include "examine/files/analyse.h"

#include "base/error.h"

namespace tracegpu {

Analysis analyse(RecordingReader& reader, std::deque<Timeline>& timelines, HtmlReport* html, bool among_others,
                 LaterNames& names, GivenDumps* dumps) {
  Timeline& timeline = timelines.emplace_back(reader.header());
  HtmlReport::Drawn* drawn = html != nullptr ? &html->add_recording(timeline, among_others) : nullptr;
  while (auto event = reader.next()) {
    if (auto* unwound = std::get_if<StackUnwound>(&event->what)) names.add_to(unwound->stack);
    drawn != nullptr ? drawn->chart.add(*event) : timeline.apply(*event);
  }
  for (const Event& event : dumps != nullptr ? dumps->take_for(timeline, among_others) : std::vector<Event>())
    timeline.apply(event);
  for (const std::string& warning : reader.warnings("this report")) say(warning);
  if (drawn != nullptr) drawn->damage = reader.damage();
  return {&timeline, find_incidents(timeline), !reader.damage().empty()};
}

}  // namespace tracegpu
