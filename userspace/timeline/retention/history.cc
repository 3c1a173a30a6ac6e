#include "timeline/retention/history.h"

#include <algorithm>

#include "base/sharing.h"
#include "timeline/raw_stack.h"

namespace tracegpu {
namespace {

std::size_t weight(const StackRef& stack) {
  if (!stack.raw) return 0;
  std::size_t bytes = 512;
  for (const MemoryCopy& copy : stack.raw->memory) bytes += copy.bytes.size();
  if (!stack.raw->python) return bytes;
  for (const RawPythonFrame& frame : stack.raw->python->frames)
    bytes += sizeof(frame) + frame.file.bytes.size() + frame.table.bytes.size();
  return bytes;
}

std::size_t weight(const Program& program) {
  std::size_t bytes = program.path.size();
  for (const std::string& argument : program.arguments) bytes += sizeof(std::string) + argument.size();
  return bytes;
}

std::size_t weight(const Look& look) {
  std::size_t bytes = look.files.size() * sizeof(OpenFile);
  for (const ThreadLook& thread : look.threads) bytes += 2 * sizeof(thread) + weight(thread.snapshot.stack);
  return bytes;
}

std::size_t weight(const Profile& profile) {
  std::size_t bytes = profile.rounds.size() * 2 * sizeof(Round);
  for (const SampledState& state : profile.states) bytes += 2 * sizeof(state) + weight(state.thread.snapshot.stack);
  return bytes;
}

std::size_t weight(const ExceptionSeen& seen) {
  constexpr std::size_t frame_bytes = sizeof(Frame) + 96;
  std::size_t bytes = seen.stack.frames.size() * frame_bytes;
  for (const PythonException& each : seen.chain) bytes += each.text.size() + each.traceback.frames.size() * frame_bytes;
  return bytes;
}

// Roughly what an event keeps alive.
std::size_t weight(const Event& event) {
  const auto held = Overloaded{
      [](const Forked& e) { return weight(e.origin.stack); },
      [](const ThreadStarted& e) { return weight(e.origin.stack); },
      [](const Unmapped& e) { return weight(e.stack); },
      [](const LibraryLoad& e) { return weight(e.stack); },
      [](const ThreadSeen& e) { return weight(e.snapshot.stack); },
      [](const Looked& e) { return weight(*e.look); },
      [](const Profiled& e) { return weight(*e.profile); },
      [](const ExceptionSeen& e) { return weight(e); },
      [](const Executed& e) { return weight(e.program); },
      [](const DescriptorsSent& e) { return 2 * sizeof(PassedFile) * e.end.files.size(); },
      [](const DescriptorsReceived& e) { return 2 * sizeof(PassedFile) * e.end.files.size(); },
      [](const CudaCall& e) { return weight(e.stack) + e.kernel.size(); },
      [](const CudaThreadSeen& e) { return (e.recent.size() + e.work.size()) * sizeof(CudaCall); },
      [](const CudaBacklog& e) { return e.streams.size() * sizeof(CudaStreamBacklog); },
      [](const NcclCommunicator& e) {
        return e.calls.capacity() * sizeof(NcclCall) + e.peers.size() * sizeof(NcclPeer);
      },
      [](const OutsideCall& e) { return 2 * e.path.size() + e.line.frames.size() * (sizeof(Frame) + 96); },
      [](const Mapping& e) { return e.path.size(); },
      [](const auto&) { return std::size_t{0}; },
  };
  return sizeof(Event) + std::visit(held, event.what);
}

}  // namespace

void History::append(std::vector<Event> events) {
  if (events.empty()) return;
  events.shrink_to_fit();
  std::size_t bytes = 128;
  for (const Event& event : events) bytes += weight(event);
  bytes_ += bytes;
  window_.push_back({std::make_shared<const std::vector<Event>>(std::move(events)), bytes});
}

void History::trim() {
  // Forgetting visits every process, so it is done for a sixteenth of the window at a time.
  if (bytes_ > window_bytes_) trim_to(window_bytes_ - window_bytes_ / 16);
}

void History::trim_to(std::size_t bytes, Time oldest_kept) {
  const auto has_excess = [&] {
    return bytes_ > bytes || (!window_.empty() && window_.front().events->back().time < oldest_kept);
  };
  if (!has_excess()) return;
  if (!is_only_owner(before_window_)) before_window_ = std::make_shared<Timeline>(*before_window_);
  while (has_excess()) {
    const Batch& oldest = window_.front();
    for (const Event& event : *oldest.events) before_window_->apply(event);
    window_position_ += oldest.events->size();
    bytes_ -= oldest.bytes;
    window_.pop_front();
  }
  before_window_->forget_ended();
}

Excerpt History::whole() const {
  Excerpt excerpt;
  excerpt.before_window_ = before_window_;
  excerpt.start_ = excerpt.end_ = window_position_;
  for (const Batch& batch : window_) {
    excerpt.batches_.push_back(batch.events);
    excerpt.end_ += batch.events->size();
  }
  return excerpt;
}

void Excerpt::for_each_from(std::uint64_t position, const std::function<void(const Event&)>& visit) const {
  if (position < start_) std::ranges::for_each(before_window_->checkpoint(start_ - position), visit);
  std::uint64_t next = start_;
  for (const auto& batch : batches_) {
    if (next >= position) std::ranges::for_each(*batch, visit);
    next += batch->size();
  }
}

}  // namespace tracegpu
