#include "examine/files/perfetto_export.h"

#include "diagnose/diagnose.h"
#include "render/chart/incidents.h"

namespace tracegpu {

PerfettoExport::PerfettoExport(std::function<void(std::string_view)> sink, bool several_recordings)
    : canvas_(std::move(sink)), placement_{0, several_recordings} {}

void PerfettoExport::begin_recording(const Header& header) {
  timeline_ = Timeline(header);
  chart_.emplace(canvas_, timeline_, placement_);
  growth_ = {};
}

void PerfettoExport::add(const Event& event) {
  chart_->add(event);
  if (growth_.is_due_after(event, timeline_) && chart_->let_go_of_ended()) prune(timeline_);
}

void PerfettoExport::end_recording(const std::string& damage) {
  const std::vector<Incident> incidents = diagnose(timeline_);
  chart_->finish(incidents, damage);
  std::ranges::move(ranks_of(timeline_, incidents, placement_.recording++), std::back_inserter(ranks_));
}

void PerfettoExport::finish(Duration clock_error) {
  if (placement_.among_others) draw_first_failures(canvas_, group_into_jobs(ranks_, clock_error));
  canvas_.flush();
}

}  // namespace tracegpu
