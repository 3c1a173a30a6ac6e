// The lanes of one recording: those of its living processes and threads, kept in step with its timeline.
#pragma once

#include <map>
#include <set>

#include "incidents/incident.h"
#include "render/chart/canvas.h"

namespace tracegpu {

// Where a recording stands among those on a canvas.
struct Placement {
  std::size_t recording = 0;
  bool among_others = false;
};

inline constexpr char gaps_lane[] = "Gaps in the data";

enum class Counter { threads, open_descriptors, received_descriptors, device_memory };

class ChartLanes {
 public:
  ChartLanes(Canvas& canvas, const Timeline& timeline, Placement placement)
      : canvas_(canvas), timeline_(timeline), placement_(placement), start_(timeline.header().started) {}

  // What the trace learnt of an earlier time is shown at the chart's start.
  WallTime when(Time time) const { return wall_time(timeline_.header(), std::max(time, start_)); }
  const Process* living(Pid pid) const;
  std::size_t recording() const { return placement_.recording; }

  LaneId lane_of(const Process& process) const;
  LaneId lane_of(const Process& process, const Thread& thread) const;
  // That of the thread with this id at `time`, or else of its process. None if neither is traced.
  std::optional<LaneId> lane_at(Pid pid, Tid tid, Time time) const;
  // Names the recording's host, if there are several.
  LaneId overview(const std::string& name, std::uint64_t row = 0);

  // These open and close lanes until they match the timeline. A lane's life is drawn as it closes, and the arrow of a
  // lane that opens now will lead to it.
  void follow(const Process& process, Time time, std::optional<ArrowId> arrow = {});
  void follow(const Process& process, Tid tid, Time time, std::optional<ArrowId> arrow = {});
  // Of the processes that the timeline has ended with no event of their own.
  void close_ended();
  // A hang may be older than the trace. The chart then starts at `start`, and so do the lives of those that waited.
  void finish(const std::vector<Incident>& incidents, Time start);

  // Of a living process.
  std::int64_t counter(Pid pid, Counter which) const;
  void set_counter(Pid pid, Counter which, Time time, std::int64_t value);

  void draw(Mark mark) { canvas_.draw(std::move(mark)); }
  void describe(const Lane& lane) { canvas_.describe(lane); }
  // Draws it, and again on a lane at the top, where it stands out.
  void warn(const Mark& mark, const Process& process);

 private:
  struct Life {
    Lane lane;
    std::optional<ArrowId> arrow;
    std::optional<Time> began_unseen;  // when it really began, if that was before it was recorded
  };

  struct OpenProcess : Life {
    ProcessKey key;
    LaneId parent{};
    std::map<Tid, Life> threads;
    std::map<Counter, std::int64_t> counters;
  };

  // The kernel dates a process a little ahead of the event of its fork, so `is_born` says that this is that event.
  OpenProcess& open(const Process& process, Time time, bool is_born = false);
  void follow_thread(OpenProcess& owner, const Process& process, Tid tid, Time time, std::optional<ArrowId> arrow);
  void draw_life(const Process& process, const Life& life, Time end, std::vector<Detail> details);
  void close(OpenProcess& process, Time time);

  Canvas& canvas_;
  const Timeline& timeline_;
  Placement placement_;
  Time start_;
  std::vector<std::pair<Mark, Time>> older_lives_;  // each with its real beginning
  std::map<Pid, OpenProcess> open_;
  std::map<ProcessKey, Lane> awaiting_diagnosis_;
  std::set<LaneId> overviews_;
};

}  // namespace tracegpu
