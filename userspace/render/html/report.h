// The HTML report: the page in dashboards/report, with the data that it shows.
#pragma once

#include "incidents/job/analysis.h"
#include "render/chart/chart.h"
#include "render/html/canvas.h"

namespace tracegpu {

// Events are drawn as they are read. Incidents are drawn last, because joining the hosts can change them.
class HtmlReport {
 public:
  struct Drawn {
    Drawn(Canvas& canvas, Timeline& of_timeline, Placement placement)
        : timeline(&of_timeline), chart(canvas, of_timeline, placement) {}

    const Timeline* timeline;
    Chart chart;         // takes the recording's events, and applies them to the timeline
    std::string damage;  // as its reader found it
  };

  Drawn& add_recording(Timeline& timeline, bool among_others);
  // Call it once, with diagnosed analyses. A timeline that has none is drawn with no incidents. With `all`, equal
  // incidents are not folded.
  std::string page(const std::vector<Analysis>& analyses, Duration clock_error, bool all);

 private:
  HtmlCanvas canvas_;
  std::deque<Drawn> recordings_;
};

}  // namespace tracegpu
