#include "examine/watch/look_series.h"

#include <algorithm>

namespace tracegpu {

LookOrder LookOrder::prepare(Collector& collector, const std::vector<Pid>& pids, bool thorough,
                             std::vector<Event>& events) {
  LookOrder order{.thorough = thorough};
  std::vector<Event> of_cuda;
  order.targets = collector.look_targets(pids, of_cuda);
  for (Event& event : of_cuda) {
    if (!std::holds_alternative<CudaThreadSeen>(event.what)) {
      events.push_back(std::move(event));
    } else if (std::ranges::count(pids, event.pid) > 0) {
      order.cuda_logs.push_back(std::move(event));
    }
  }
  return order;
}

JobSample take_look(Looker& looker, LookOrder order, const JobSample* earlier) {
  static const JobLook none;
  const Time began = Clock::now();
  JobSample sample{.job = looker.look(order.targets, earlier != nullptr ? earlier->job : none, order.thorough),
                   .cuda_logs = std::move(order.cuda_logs)};
  sample.time = Clock::now();
  sample.took = sample.time - began;
  for (const Event& event : sample.cuda_logs) {
    const auto look = sample.job.processes.find(event.pid);
    if (look == sample.job.processes.end()) continue;
    const auto thread = std::ranges::find(look->second.threads, event.tid, &ThreadLook::tid);
    if (thread != look->second.threads.end())
      thread->readings.back().cuda_calls = std::get<CudaThreadSeen>(event.what).calls;
  }
  return sample;
}

void add_look_events(const JobSample& sample, LookReason reason, Time still_since, Time now,
                     std::vector<Event>& events) {
  // The end of a trace reads the logs again, and so does a death.
  if (reason == LookReason::stall) std::ranges::copy(sample.cuda_logs, std::back_inserter(events));
  for (const auto& [pid, taken] : sample.job.processes) {
    auto look = std::make_shared<Look>(taken);
    look->time = sample.time;
    look->reason = reason;
    look->still_since = still_since;
    events.push_back({now, pid, leader_of(pid), Looked{std::move(look)}});
  }
}

void add_profile_events(const Profiles& profiles, Time now, std::vector<Event>& events) {
  for (const auto& [pid, profile] : profiles) events.push_back({now, pid, leader_of(pid), Profiled{profile}});
}

}  // namespace tracegpu
