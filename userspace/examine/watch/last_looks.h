// The looks that end a trace: several for trace-gpu snapshot, and otherwise one.
#pragma once

#include <functional>
#include <future>

#include "examine/watch/look_series.h"

namespace tracegpu {

class LastLooks {
 public:
  // They are spread over `span`. With none, there is one. They leave out a process that `is_wanted` refuses. A job that
  // is found to be moving is sampled between them, and for that a short span is made up to three times as long.
  LastLooks(Collector& collector, LookReason reason, Duration span, bool thorough,
            std::function<bool(Pid)> is_wanted = {});

  // Starts a look if one is due, on a thread of its own, so that the rings are drained meanwhile. Once the last has
  // come back, it adds their events and returns true.
  bool advance(std::vector<Event>& events);
  // Makes the next look the last, and gives the looks only a few seconds more.
  void cut_short();
  // What the last look read of the threads' CUDA calls.
  std::vector<Event> cuda_logs() const { return latest_ ? latest_->cuda_logs : std::vector<Event>(); }

 private:
  JobSample take(LookOrder order, int left);

  Collector& collector_;
  const LookReason reason_;
  const bool thorough_;
  const std::function<bool(Pid)> is_wanted_;
  const Duration span_;
  int left_;
  bool is_cut_short_ = false;
  const Time began_ = Clock::now();
  Time next_;
  std::optional<Time> first_;
  Looker looker_;
  Profiler profiler_{span_};
  bool moves_ = false;  // this and `next_` belong to the thread of a look while there is one
  std::optional<JobSample> latest_;
  std::future<JobSample> look_;
};

// The processes whose Slurm job, run id, pod uid or container is this one. Throws if there are none.
std::vector<Pid> processes_of_job(const std::string& id);

}  // namespace tracegpu
