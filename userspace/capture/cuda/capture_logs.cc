// The part of CudaCapture that reads threads' logs of calls, from whichever recorder has them.
#include "capture/cuda/capture.h"
#include "timeline/cuda/backlog.h"

namespace tracegpu {

// Once CUPTI has stopped, its logs are still the best there is unless uprobes have taken over.
const CuptiSegment* CudaCapture::segment_with_logs(Pid pid, const Job& job, Time time) const {
  if (const CuptiSegment* subscribed = subscribed_segment(pid, time)) return subscribed;
  const auto entry = injected_.find(pid);
  const bool stopped = entry != injected_.end() && entry->second.found <= time &&
                       entry->second.segment->status() == cupti::Status::stopped;
  return stopped && !job.driver.library ? entry->second.segment.get() : nullptr;
}

void CudaCapture::add_logs(Pid pid, const Job& job, Tid only, Time time, std::vector<Event>& events, bool with_work) {
  const CuptiSegment* segment = segment_with_logs(pid, job, time);
  if (segment == nullptr) {
    if (probes() == nullptr) return;
    for (const Tid tid : only == Tid{} ? probes()->threads_of(pid) : std::vector{only}) {
      if (auto seen = probes()->read_log(pid, tid, with_work)) events.push_back({time, pid, tid, std::move(*seen)});
    }
    return;
  }
  for (const CuptiSegment::ThreadLog& log : segment->threads()) {
    KnownThread thread{job.contained ? leader_of(pid) : log.tid};
    if (const auto known = job.threads.find(log.thread_pointer); job.contained && known != job.threads.end())
      thread = known->second;
    if (only == Tid{} ? log.ended : thread.tid != only) continue;
    CudaThreadSeen seen = segment->read_log(log.slot, thread.tid, false, with_work);
    // Earlier and later threads may have the same pointer.
    const std::vector<CudaCall>& calls = seen.recent.empty() ? seen.work : seen.recent;
    const bool is_its_own = !calls.empty() && calls.back().began >= thread.started &&
                            (!job.contained || only == Tid{} || calls.front().began <= time);
    if (is_its_own) events.push_back({time, pid, thread.tid, std::move(seen)});
  }
}

void CudaCapture::add_backlog(Pid pid, const Job& job, Time time, std::vector<Event>& events) {
  // Unless waits are seen to succeed, all work would look unfinished.
  const bool sees_waits = options_.hot_probes && job.driver.library && CudaProbes::sees_results(*job.driver.library);
  if (!sees_waits && segment_with_logs(pid, job, time) == nullptr) return;
  const Time seen = Clock::now();
  std::vector<Event> read;
  add_logs(pid, job, Tid{}, time, read, true);
  std::vector<CudaThreadSeen> logs;
  logs.reserve(read.size());
  for (Event& event : read) logs.push_back(std::get<CudaThreadSeen>(std::move(event.what)));
  CudaBacklog backlog = find_backlog(logs, seen);
  if (!backlog.streams.empty()) events.push_back({time, pid, leader_of(pid), std::move(backlog)});
}

void CudaCapture::add_backlogs(const std::set<Pid>& pids, Time time, std::vector<Event>& events) {
  for (const Pid pid : pids) {
    if (const auto job = jobs_.find(pid); job != jobs_.end()) add_backlog(pid, job->second, time, events);
  }
}

}  // namespace tracegpu
