#include "capture/cuda/capture.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

// The injected library's message to us is no part of the job.
bool carries_segment(const Event& event) {
  const auto* sent = std::get_if<DescriptorsSent>(&event.what);
  const auto* received = std::get_if<DescriptorsReceived>(&event.what);
  const TransferEnd* end = sent != nullptr ? &sent->end : received != nullptr ? &received->end : nullptr;
  static const std::string name = fmt::format("memfd:{}", cupti::segment_name);
  return end != nullptr && end->files.size() == 1 && end->files[0].name == name;
}

}  // namespace

CudaCapture::CudaCapture(CudaOptions options, const KernelPrograms& programs, const Features& features,
                         FileInspector& inspector, Uprobes& uprobes, int wakeups, std::vector<Captured>& pending)
    : options_(std::move(options)),
      programs_(programs),
      pending_(pending),
      libraries_(options_, programs, features, inspector, uprobes, wakeups, pending),
      nccl_(programs, features, inspector, uprobes) {
  if (options_.xids_from_start || libraries_.has_met_any()) xids_.emplace();
  if (!options_.socket.empty()) socket_.emplace(options_.socket);
}

void CudaCapture::discover(const Captured& captured, const Mapping& mapping) {
  const Event& event = captured.event;
  if (is_cupti_segment(mapping) && options_.mode != CudaMode::uprobes && programs_.traces(event.pid)) {
    adopt(event.pid, libraries_.open_segment(captured, mapping.range).get(), event.time);
  } else if ((is_cuda_driver(mapping) || is_cuda_runtime(mapping)) && programs_.traces(event.pid)) {
    libraries_.discover(captured, mapping);
  }
}

bool CudaCapture::drain(Time now, bool last) {
  if (options_.mode == CudaMode::off) return true;
  receive_segments();
  for (const Captured& captured : pending_) {
    if (const auto* mapping = std::get_if<Mapping>(&captured.event.what)) discover(captured, *mapping);
  }
  drain_segments();
  const bool is_early = probes() != nullptr && awaits_a_stack(now);
  const bool whole = (probes() == nullptr || drain_probes()) && !is_early;
  if (!xids_ && libraries_.has_met_any()) xids_.emplace();
  if (xids_) xids_->drain(now, pending_);
  if (xids_ && last) xids_->flush(now, pending_);
  return whole;
}

bool CudaCapture::drain_probes() {
  const std::size_t first = pending_.size();
  const bool whole = probes()->drain();
  std::erase_if(with_stacks_, [&](const auto& entry) { return entry.first.second < observed_; });
  for (std::size_t i = first; i < pending_.size(); i++) {
    const Event& event = pending_[i].event;
    if (pending_[i].stack && injected_.contains(event.pid))
      with_stacks_[{event.tid, event.time}] = std::get<CudaCall>(event.what);
  }
  return whole;
}

Lost CudaCapture::take_losses() {
  return {lost_cuda_calls, lost_in_segments_ + nccl_.lost() + (probes() != nullptr ? probes()->lost() : 0),
          std::exchange(loss_shares_, {})};
}

void CudaCapture::follow(Pid pid, Job& job, Time since) {
  if (!options_.hot_probes || !job.driver.library || subscribed_segment(pid, Time::max()) != nullptr) return;
  if (probes()->follow(pid, job.driver.library) || !job.gaps.empty()) return;
  job.gaps.push_back(fmt::format("launches, copies and events were not seen for its first {} with the driver",
                                 format_duration(Clock::now() - since)));
}

// A probe holds its file, so it must not outlast the mapping.
void CudaCapture::release_unloaded(Pid pid, Job& job, Range gone) {
  std::erase_if(job.runtimes, [&](const auto& each) { return gone.contains(each.first); });
  if (!job.driver.library || !gone.contains(job.driver_code)) return;
  probes()->unfollow(pid);
  job.driver.library.reset();
}

void CudaCapture::on_driver_mapped(Job& job, const Captured& captured, const Mapping& mapping) {
  const Event& event = captured.event;
  CudaLibraryFinder::Found found = libraries_.take(captured, mapping);
  if (job.driver.library) return;
  job.path = mapping.path;
  job.driver = std::move(found);
  job.driver_code = mapping.range.start;
  job.was_probed = job.driver.library != nullptr;
  if (!job.was_probed) return;
  const Duration late = CudaProbes::probed_since(*job.driver.library) - event.time;
  if (mapping.older_than_trace) {
    job.gaps = {"calls before the trace were not seen"};
  } else if (late > Duration{}) {
    job.gaps = {fmt::format("calls were not seen for {} after libcuda was loaded", format_duration(late))};
  }
  if (!options_.hot_probes) job.gaps.emplace_back("launches, copies and events are not probed without --cuda uprobes");
  if (!options_.hot_probes && !CudaProbes::has_error_log(*job.driver.library))
    job.gaps.emplace_back(
        "this driver has no error log to probe, so most errors are seen only if the job asks for their text");
  if (!CudaProbes::sees_results(*job.driver.library))
    job.gaps.emplace_back(
        "results and new handles are unknown where this driver has no safe place to probe the end of a call; --cuda "
        "cupti sees them");
  follow(event.pid, job, event.time);
}

void CudaCapture::on_fork(const Event& event, const Forked& forked) {
  Job child{.contained = forked.inner_pid != forked.child};
  if (const auto parent = jobs_.find(event.pid); parent != jobs_.end() && !forked.shares_memory) {
    child.path = parent->second.path;
    child.driver = parent->second.driver;
    child.driver_code = parent->second.driver_code;
    child.was_probed = parent->second.was_probed;
    child.runtimes = parent->second.runtimes;
    child.why_no_cupti = parent->second.why_no_cupti;
    // The child of a subscriber goes on with its callbacks.
    if (subscribed_segment(event.pid, event.time) != nullptr) {
      child.told = parent->second.told;
    } else if (options_.hot_probes && child.driver.library && probes()->following_is_dear()) {
      child.gaps = parent->second.gaps;
      child.gaps.emplace_back("launches, copies and events were not seen until its first lifecycle call");
      child.follow_at_first_call = true;
    } else {
      child.gaps = parent->second.gaps;
      follow(forked.child, child, event.time);
    }
  }
  child.living = {leader_of(forked.child)};
  child.threads[forked.origin.thread_pointer] = {leader_of(forked.child), forked.origin.started};
  jobs_[forked.child] = std::move(child);
}

void CudaCapture::end_thread(Pid pid, Job& job, Tid tid, Time time, std::vector<Event>& events) {
  add_logs(pid, job, tid, time, events);
  if (probes() != nullptr) probes()->erase_log(pid, tid);
  job.living.erase(tid);
}

void CudaCapture::end_program(Pid pid, Time time) {
  for (auto [next, end] = injected_.equal_range(pid); next != end;)
    next = next->second.found <= time ? injected_.erase(next) : std::next(next);
  if (probes() != nullptr) probes()->unfollow(pid);
}

void CudaCapture::tell_recorder(Pid pid, Job& job, Time time, std::vector<Event>& events) {
  const auto entry = injected_.find(pid);
  const Injected* injected = entry != injected_.end() && entry->second.found <= time ? &entry->second : nullptr;
  if (injected == nullptr && (job.path.empty() || (job.told && job.told->name == "cupti"))) return;
  if (injected != nullptr) job.why_no_cupti = injected->segment->failure();
  CudaRecorder recorder{.why = job.why_no_cupti.empty() ? options_.why_no_cupti : job.why_no_cupti,
                        .library = job.path};
  if (injected != nullptr && injected->segment->status() != cupti::Status::starting)
    recorder.launches_block = injected->segment->launches_block();
  if (injected != nullptr && segment_with_logs(pid, job, time) != nullptr) {
    recorder.name = "cupti";
    recorder.why = "the job has loaded the injected library";
    if (injected->overrun) recorder.gaps = {"some calls were overwritten before they could be read"};
    if (!injected->segment->is_subscribed(time))
      recorder.gaps.push_back(job.why_no_cupti + ", and no later call was seen");
  } else {
    if (options_.mode == CudaMode::uprobes) recorder.why = "--cuda uprobes was given";
    if (!job.driver.failure.empty()) recorder.why += ", and " + job.driver.failure;
    recorder.name = job.was_probed ? "uprobes" : "";
    recorder.gaps = job.gaps;
    if (injected != nullptr && injected->segment->status() == cupti::Status::stopped)
      recorder.gaps.emplace_back("launches, copies and events from before uprobes took over are not on record");
  }
  if (job.told == recorder) return;
  job.told = recorder;
  events.push_back({time, pid, leader_of(pid), std::move(recorder)});
}

void CudaCapture::look(Time time, std::vector<Event>& events) { add_backlogs(nccl_.look(time, events), time, events); }

bool CudaCapture::observe(Captured& captured, std::vector<Event>& events) {
  if (options_.mode == CudaMode::off) return true;
  const Event& event = captured.event;
  observed_ = std::max(observed_, event.time);
  if (carries_segment(event)) return false;
  if (options_.mode != CudaMode::cupti) add_backlogs(nccl_.observe(captured, events), event.time, events);
  if (const auto* forked = std::get_if<Forked>(&event.what)) on_fork(event, *forked);
  if (const auto* found = std::get_if<ProcessFound>(&event.what)) {
    jobs_[event.pid].contained = found->inner_pid != event.pid;
    jobs_[event.pid].living.insert(leader_of(event.pid));
  }
  const auto* log = std::get_if<CudaThreadSeen>(&event.what);
  const bool is_cuda = log != nullptr || std::holds_alternative<CudaCall>(event.what);
  const auto entry = jobs_.find(event.pid);
  if (entry == jobs_.end()) return !is_cuda;
  Job& job = entry->second;

  if (is_cuda) {
    if (!admit(captured, job)) return false;
    if (std::exchange(job.follow_at_first_call, false)) follow(event.pid, job, event.time);
    auto* call = std::get_if<CudaCall>(&captured.event.what);
    if (call != nullptr && captured.cupti_thread) borrow_stack(*call);
    tell_recorder(event.pid, job, event.time, events);
    if (log == nullptr) return true;
    // The launch that caused the error may be any thread's. Each thread goes on to meet the same error, and one
    // reading of their work logs will do.
    const Address context = log->contexts.empty() ? Address{} : log->contexts.back();
    const bool is_repeat = job.work_read_in == context && event.time - job.work_read_at < std::chrono::seconds(1);
    if (!is_repeat) std::tie(job.work_read_in, job.work_read_at) = std::pair(context, event.time);
    std::vector<Event> others;
    add_logs(event.pid, job, Tid{}, event.time, others, !is_repeat);
    std::ranges::copy_if(others, std::back_inserter(events), [&](const Event& e) { return e.tid != event.tid; });
  } else if (const auto* mapping = std::get_if<Mapping>(&event.what); mapping != nullptr && is_cuda_driver(*mapping)) {
    on_driver_mapped(job, captured, *mapping);
    tell_recorder(event.pid, job, event.time, events);
  } else if (mapping != nullptr && is_cuda_runtime(*mapping)) {
    job.runtimes[mapping->range.start] = libraries_.take(captured, *mapping).library;
  } else if (const auto* started = std::get_if<ThreadStarted>(&event.what)) {
    job.living.insert(event.tid);
    if (job.contained) job.threads[started->origin.thread_pointer] = {event.tid, started->origin.started};
  } else if (std::holds_alternative<Unmapped>(event.what)) {
    release_unloaded(event.pid, job, range_let_go(event));
  } else if (std::holds_alternative<MemoryCleared>(event.what)) {
    end_program(event.pid, event.time);
    job = {.contained = job.contained, .living = {leader_of(event.pid)}};
  } else if (std::holds_alternative<ThreadExited>(event.what)) {
    end_thread(event.pid, job, event.tid, event.time, events);
  } else if (std::holds_alternative<ProcessExited>(event.what)) {
    tell_recorder(event.pid, job, event.time, events);
    // Threads that end together count as gone before they reach the exit hook, so only the first has an event.
    job.living.insert(event.tid);
    while (!job.living.empty()) end_thread(event.pid, job, *job.living.begin(), event.time, events);
    if (probes() != nullptr && !job.path.empty()) {
      // A thread whose start and exit were both lost has left its log.
      for (const Tid tid : probes()->threads_of(event.pid)) probes()->erase_log(event.pid, tid);
    }
    end_program(event.pid, event.time);
    libraries_.forget(event.pid);
    jobs_.erase(entry);
  }
  return true;
}

void CudaCapture::finish(std::vector<Event>& events) {
  nccl_.read_all(Clock::now(), events);
  for (auto& [pid, job] : jobs_) {
    tell_recorder(pid, job, Clock::now(), events);
    if (!job.told) continue;
    add_logs(pid, job, Tid{}, Clock::now(), events);
    add_backlog(pid, job, Clock::now(), events);
  }
}

}  // namespace tracegpu
