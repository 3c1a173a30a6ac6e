#include "render/chart/waits.h"

#include <fmt/core.h>

#include "base/text.h"
#include "incidents/waits/motion.h"
#include "render/chart/details.h"

namespace tracegpu {
namespace {

// Its name has its length, which is then right even where the span is cut by the start of the chart.
Mark wait_mark(const ChartLanes& lanes, const ThreadView& view, Time not_before, std::string moment) {
  const Waiter& waiter = *view.waiter;
  const Time seen = waiter.look->time;
  Mark mark = state_mark(lanes, *waiter.process, view, seen, std::move(moment));
  mark.anchor = wait_anchor(lanes.recording(), waiter);
  const Time since = standing_since(waiter);
  if (since >= seen) return mark;
  mark.name +=
      fmt::format("; for {}{}", waiter.motion == Motion::still ? "" : "at least ", format_duration(seen - since));
  mark.end = mark.begin;
  mark.begin = lanes.when(std::min(seen, std::max({since, not_before, view.thread->origin.started})));
  return mark;
}

}  // namespace

std::string wait_anchor(std::size_t recording, const Waiter& waiter) {
  return fmt::format("wait-{}-{}-{}", recording, waiter.thread->tid, waiter.look->time.time_since_epoch().count());
}

void draw_waits(ChartLanes& lanes, const Timeline& timeline, const std::vector<const Hang*>& hangs, Time start) {
  // The spans of a lane must not overlap, so a wait that several looks have found goes on from the one before.
  std::map<const Thread*, Time> drawn_until;
  const auto draw_look = [&](const WaitGraph& graph, const char* moment) {
    for (const Waiter& waiter : graph.threads_on(timeline)) {
      const std::optional<ThreadView> view = view_waiting_thread(graph, waiter);
      if (!view) continue;
      const auto [until, is_first] = drawn_until.try_emplace(view->thread, start);
      if (!is_first && until->second == waiter.look->time) continue;
      lanes.draw(wait_mark(lanes, *view, until->second, moment));
      until->second = waiter.look->time;
    }
  };
  for (const Hang* hang : hangs) draw_look(*hang->graph, "the moment when the hang was found");
  constexpr char at_the_end[] = "the end of the trace";
  if (const std::optional<WaitGraph> graph = graph_of_last_look(timeline)) return draw_look(*graph, at_the_end);
  for (const auto& [key, process] : timeline.processes()) {
    if (process.exit) continue;
    for (const ThreadView& view : view_living_threads(timeline, process))
      lanes.draw(state_mark(lanes, process, view, timeline.now(), at_the_end));
  }
}

// Perfetto's arrows run forward in time, so they join instants, each a moment after that of the step before.
void draw_chain(ChartLanes& lanes, const Timeline& timeline, const Hang& hang, const std::string& anchor) {
  const std::size_t count = hang.chain.steps.size();
  const auto arrow_from = [&](std::size_t step) {
    return id_of<ArrowId>(std::hash<std::string>()(fmt::format("{}-waits-{}", anchor, step)));
  };
  for (std::size_t i = 0; i < count; i++) {
    const Waiter& waiter = hang.step(i);
    const auto lane = waiter.timeline == &timeline
                          ? lanes.lane_at(waiter.process->pid(), waiter.thread->tid, waiter.look->time)
                          : std::nullopt;
    if (!lane) continue;
    Mark mark{.lane = *lane,
              .category = "chain",
              .name = fmt::format("step {} of the chain of waits", i + 1),
              .begin = lanes.when(waiter.look->time - std::chrono::microseconds(count - i))};
    if (i > 0) mark.arrows.push_back(arrow_from(i - 1));
    if (i + 1 < count) mark.arrows.push_back(arrow_from(i));
    lanes.draw(std::move(mark));
  }
}

}  // namespace tracegpu
