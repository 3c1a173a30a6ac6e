// Draws a recording as it is read, for the Perfetto export and the HTML report alike.
#pragma once

#include "incidents/incident.h"
#include "render/chart/cuda.h"
#include "render/chart/lanes.h"

namespace tracegpu {

// What is known only once all the recordings of a report have been joined.
struct Joined {
  const Hang* shared_hang = nullptr;  // an incident of another recording, in which threads of this one wait
  std::map<const Incident*, const Incident*> repeats;  // each with the equal incident that is drawn in full
};

// It remembers only what is alive, so the timeline may be pruned between events.
class Chart {
 public:
  Chart(Canvas& canvas, Timeline& timeline, Placement placement)
      : timeline_(timeline), lanes_(canvas, timeline, placement) {}

  // Applies the event to the timeline too.
  void add(const Event& event);
  // Call it before the timeline is pruned. False in the middle of a checkpoint, when it must not be.
  bool let_go_of_ended();

  // `damage` is the reader's.
  void finish(const std::vector<Incident>& incidents, const std::string& damage, const Joined& joined = {});

  const ChartLanes& lanes() const { return lanes_; }

 private:
  void draw(const Event& event, const Forked& forked);
  void draw(const Event& event, const ProcessExited& exited);
  void draw(const Event& event, const ProcessKnown& known);
  void draw(const Event& event, const Signal& signal);
  void draw(const Event& event, const SignalTaken& taken);
  void draw(const Event& event, const DescriptorsReceived& received);

  // These are given the event's process, and are left out if that is not alive.
  void draw(const Event& event, const Process& process, const ThreadStarted& started);
  void draw(const Event& event, const Process& process, const Executed& executed);
  void draw(const Event& event, const Process& process, const ThreadExited& exited);
  void draw(const Event& event, const Process& process, const MemoryCleared& cleared);
  void draw(const Event& event, const Process& process, const OomKill& kill);
  void draw(const Event& event, const Process& process, const DescriptorsSent& sent);
  void draw(const Event& event, const Process& process, const DescriptorTable& table);
  void draw(const Event& event, const Process& process, const CudaRecorder& recorder);
  void draw(const Event& event, const Process& process, const CudaThreadSeen& seen);

  // These compare the event with the timeline as it was before.
  void draw_news(const Event& event, const Lost& lost);
  void draw_news(const Event& event, const GpuXid& xid);
  void draw_news(const Event& event, const Checkpoint& checkpoint);

  // On the lane of a living thread, or else of its process. None if that is not traced.
  std::optional<Mark> mark_on(Pid pid, Tid tid, Time time, std::string_view category, std::string name);
  void draw_instant(const Event& event, std::string_view category, std::string name, std::vector<Detail> details = {});
  // The arrow of a fork, a new thread or a signal, from a mark on whoever did it.
  std::optional<ArrowId> draw_act(std::optional<Mark> mark);

  Timeline& timeline_;
  ChartLanes lanes_;
  CudaChart cuda_{lanes_};
  std::uint64_t arrows_ = 0;
  std::optional<Time> first_time_;
  Time last_time_;
  bool in_checkpoint_ = false;
};

}  // namespace tracegpu
