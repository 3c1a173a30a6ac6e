// CUDA on a chart: a lane for each context and stream with the calls made on it, and the device memory in use.
#pragma once

#include "render/chart/lanes.h"

namespace tracegpu {

// A call may be heard of twice: announced as it happens, and later in its thread's log, with more known of it. So the
// last calls of each thread are held back.
class CudaChart {
 public:
  explicit CudaChart(ChartLanes& lanes) : lanes_(lanes) {}

  // The device memory that the object of this call holds. Ask before the timeline takes the call.
  static std::int64_t memory_under(const Process& process, const CudaCall& call);
  void add_call(const Process& process, const CudaCall& call, Time time, std::int64_t memory_before);
  // One recorder can take over from another as a program starts. As in the text report, the last says what was missed.
  void set_recorder(const Process& process, const CudaRecorder& recorder, Time time);
  void add_log(const Process& process, Tid tid);
  // After a change that no one call accounts for.
  void recount_memory(const Process& process, Time time);
  void end_thread(const Process& process, Tid tid);
  // These draw what is held back.
  void end_program(const Process& process);
  void end_process(const Process& process);
  void end_processes(const Timeline& timeline, bool living_too);

 private:
  struct Held {
    CudaCall call;
    Time seen;
  };

  struct Caller {
    std::map<Time, Held> held;
    Time drawn_until = Time::min();
  };

  struct User {
    std::map<Tid, Caller> threads;
    std::deque<Tid> ended;
    std::set<LaneId> lanes;
    std::optional<Mark> gap;
  };

  void hold(const Process& process, const CudaCall& call, Time seen, bool from_log);
  void release(const Process& process, User& user, Caller& caller, std::size_t keep);
  LaneId lane_for(const Process& process, User& user, const CudaCall& call);

  ChartLanes& lanes_;
  std::map<ProcessKey, User> users_;
};

}  // namespace tracegpu
