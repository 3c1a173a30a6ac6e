// The page's card for each incident, and the stacks that go with it.
#pragma once

#include "incidents/job/analysis.h"
#include "render/chart/lanes.h"
#include "render/html/chart_json.h"

namespace tracegpu {

// As in the text report, roots come first, and equal incidents share a card unless `all` is set.
class Cards {
 public:
  using Charts = std::map<const Timeline*, const ChartLanes*>;

  struct Placed {
    const Timeline* timeline = nullptr;
    const Incident* incident = nullptr;
    std::string anchor;
  };

  Cards(const std::vector<Analysis>& analyses, const Charts& charts, bool all);

  // The incidents that have no card of their own, each with the one that stands for it.
  std::map<const Incident*, const Incident*> repeats() const;
  void write_to(PageData& data, const ChartJson& chart) const;

 private:
  const std::vector<Analysis>& analyses_;
  const Charts& charts_;
  std::vector<std::vector<Placed>> cards_;  // the first of each is shown in full
};

}  // namespace tracegpu
