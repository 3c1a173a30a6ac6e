// The part of CudaCapture that takes in the injected library's calls, and reconciles them with those of the probes.
#include <algorithm>

#include "capture/cuda/capture.h"
#include "capture/pace.h"
#include "timeline/cuda/codes.h"

namespace tracegpu {

void CudaCapture::adopt(Pid pid, int fd, Time found) {
  constexpr std::size_t most_of_a_pid = 4, most = 4096;
  auto segment = CuptiSegment::map(fd);
  if (!segment || injected_.count(pid) >= most_of_a_pid || injected_.size() >= most) return;
  const auto [first, end] = injected_.equal_range(pid);
  if (std::any_of(first, end, [&](const auto& known) { return known.second.segment->inode() == segment->inode(); }))
    return;
  found = std::max(found, std::min(segment->made(), Clock::now()));
  injected_.emplace(pid, Injected{std::move(segment), found});
}

// A pid has more than one only while the events of an exec, or of its earlier owner, are on their way.
CuptiSegment* CudaCapture::subscribed_segment(Pid pid, Time time) const {
  for (auto [next, end] = injected_.equal_range(pid); next != end; ++next) {
    const Injected& injected = next->second;
    if (injected.found <= time && injected.segment->is_subscribed(time)) return injected.segment.get();
  }
  return nullptr;
}

void CudaCapture::on_cupti_stopped(Pid pid) {
  const auto job = jobs_.find(pid);
  if (job != jobs_.end() && options_.hot_probes && job->second.driver.library)
    probes()->follow(pid, job->second.driver.library);
}

void CudaCapture::receive_segments() {
  // Anyone can send to the socket. A process that has ended is no longer traced, but its start is on record.
  const auto take = [&](const SegmentSocket::Arrival& arrival) {
    const auto started_it = [&](const Captured& captured) {
      const auto* forked = std::get_if<Forked>(&captured.event.what);
      return forked != nullptr && forked->child == arrival.pid;
    };
    const bool ours =
        jobs_.contains(arrival.pid) || programs_.traces(arrival.pid) || std::ranges::any_of(pending_, started_it);
    if (ours) adopt(arrival.pid, arrival.segment.get(), observed_);
    return ours;
  };
  std::ranges::for_each(std::exchange(unknown_senders_, {}), take);
  for (SegmentSocket::Arrival& arrival : socket_ ? socket_->receive() : std::vector<SegmentSocket::Arrival>()) {
    if (!take(arrival)) unknown_senders_.push_back(std::move(arrival));
  }
}

void CudaCapture::drain_segments() {
  for (auto& [pid, injected] : injected_) {
    const std::uint64_t lost =
        injected.segment->drain(pid, std::max(injected.found, observed_), Clock::now(), pending_);
    lost_in_segments_ += lost;
    if (lost > 0) loss_shares_.push_back({pid, lost});
    injected.overrun = injected.overrun || lost > 0;
    const cupti::Status status = injected.segment->status();
    if (status == cupti::Status::stopped && !std::exchange(injected.handed_to_uprobes, true)) on_cupti_stopped(pid);
    if (probes() == nullptr || status != cupti::Status::subscribed) continue;
    // Its calls would hit the probes for nothing.
    probes()->unfollow(pid);
    probes()->narrow();
  }
}

// CUPTI tells of a call before the call returns, and its stack comes only from the probe at its end. The thread may be
// off the CPU between the two for longer than events are held.
bool CudaCapture::awaits_a_stack(Time now) const {
  std::map<std::pair<Pid, Tid>, Time> last_calls;
  for (const Captured& captured : pending_) {
    const Event& event = captured.event;
    const auto* call = std::get_if<CudaCall>(&event.what);
    if (call == nullptr || !call->ended || !captured.cupti_thread || event.time > now - reorder_delay) continue;
    if (const auto job = jobs_.find(event.pid); job != jobs_.end())
      last_calls[{event.pid, our_tid(captured, job->second)}] = call->began;
  }
  return std::ranges::any_of(last_calls, [&](const auto& last) {
    return probes()->is_in_call_since(last.first.first, last.first.second, last.second);
  });
}

// The probes on a call lie outside its callbacks.
void CudaCapture::borrow_stack(CudaCall& call) const {
  const auto next = with_stacks_.lower_bound({call.tid, call.began});
  if (next == with_stacks_.end()) return;
  const CudaCall& probed = next->second;
  if (probed.tid == call.tid && probed.name == call.name && probed.began <= call.began) call.stack = probed.stack;
}

// The injected library knows a thread by its number in the job's own pid namespace, and by its thread pointer.
Tid CudaCapture::our_tid(const Captured& captured, const Job& job) {
  if (!job.contained || !captured.cupti_thread) return captured.event.tid;
  // A program's first thread sets its own pointer, unseen.
  const auto thread = job.threads.find(*captured.cupti_thread);
  return thread != job.threads.end() ? thread->second.tid : leader_of(captured.event.pid);
}

// Gives CUPTI's events our tids, and leaves out what uprobes saw of the same calls.
bool CudaCapture::admit(Captured& captured, const Job& job) {
  Event& event = captured.event;
  auto* call = std::get_if<CudaCall>(&event.what);
  if (!captured.cupti_thread) {
    // CUPTI's subscription begins inside cuInit, and so may never see its result. The timeline keeps only one.
    // The runtime can refuse a forked child without calling the driver.
    return subscribed_segment(event.pid, event.time) == nullptr ||
           (call != nullptr &&
            (call->verb == CudaVerb::initialize || (call->asks_for_text && call->result == TG_CUDA_NOT_INITIALIZED)));
  }
  if (!job.contained) return true;
  event.tid = our_tid(captured, job);
  if (call != nullptr) call->tid = event.tid;
  if (auto* seen = std::get_if<CudaThreadSeen>(&event.what)) {
    for (CudaCall& each : seen->recent) each.tid = event.tid;
    for (CudaCall& each : seen->work) each.tid = event.tid;
  }
  return true;
}

}  // namespace tracegpu
