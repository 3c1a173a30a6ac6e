#include "render/chart/cuda.h"

#include <fmt/core.h>

#include <utility>

#include "base/text.h"
#include "render/text/incident/cuda.h"
#include "timeline/cuda/codes.h"
#include "timeline/cuda/kernel_name.h"
#include "timeline/cuda/view.h"

namespace tracegpu {
namespace {

constexpr std::size_t calls_held = 96;  // more than a thread's log has
constexpr std::size_t ended_threads_held = 16;
constexpr std::size_t most_remembered_lanes = 4096;

// What a process imported, or has from its parent, is counted where it was made.
std::int64_t memory_of(const Process& process, const CudaObject& object) {
  const bool on_device = object.kind >= CudaKind::device_memory && object.kind != CudaKind::pinned_memory;
  const bool own = !object.imported && object.made && object.made->pid == process.pid();
  constexpr std::uint64_t largest = std::uint64_t{1} << 45;  // so that no sum of them overflows
  return on_device && own ? static_cast<std::int64_t>(std::min(object.size, largest)) : 0;
}

Mark mark_of(const CudaCall& call, bool in_flight) {
  Mark mark{.category = call.failed() ? "cuda-error" : "cuda", .name = call.name};
  if (!call.kernel.empty()) mark.name += " " + kernel_name(call.kernel);
  if (call.failed()) mark.name += " = " + cuda_result_name(*call.result);
  if (in_flight) mark.name += " (in flight)";
  mark.details = {{"call", describe(call)},
                  {"tid", number(call.tid)},
                  {"result", call.result ? cuda_result_name(*call.result) : "not seen"}};
  return mark;
}

}  // namespace

std::int64_t CudaChart::memory_under(const Process& process, const CudaCall& call) {
  if (call.kind < CudaKind::device_memory) return 0;
  const auto found = process.cuda.live.find(cuda_key(call.kind, call.address));
  return found == process.cuda.live.end() ? 0 : memory_of(process, found->second);
}

void CudaChart::add_call(const Process& process, const CudaCall& call, Time time, std::int64_t memory_before) {
  CudaCall named = call;
  if (call.verb == CudaVerb::launch && call.kernel.empty()) {
    const auto kernel = process.cuda.kernels.find(call.object);
    if (kernel != process.cuda.kernels.end()) named.kernel = kernel->second.symbol;
  }
  hold(process, named, time, false);

  const bool frees = call.verb == CudaVerb::destroy || call.verb == CudaVerb::release || call.verb == CudaVerb::reset;
  const bool frees_many =
      call.verb != CudaVerb::destroy || call.kind == CudaKind::context ||
      (call.kind == CudaKind::mapped_memory && call.size != static_cast<std::uint64_t>(memory_before));
  if (frees && frees_many) return recount_memory(process, time);
  if (const std::int64_t change = memory_under(process, call) - memory_before; change != 0) {
    const Pid pid = process.pid();
    lanes_.set_counter(pid, Counter::device_memory, time, lanes_.counter(pid, Counter::device_memory) + change);
  }
}

void CudaChart::set_recorder(const Process& process, const CudaRecorder& recorder, Time time) {
  std::optional<Mark>& gap = users_[process.key].gap;
  const bool has_none = recorder.name.empty();
  if (!has_none && recorder.gaps.empty()) return gap.reset();
  gap = {.category = "gap",
         .name = fmt::format("{} CUDA calls of process {} were recorded", has_none ? "No" : "Not all", process.pid()),
         .begin = lanes_.when(time),
         .details = {{"why", has_none ? std::vector{recorder.why} : recorder.gaps}}};
}

void CudaChart::add_log(const Process& process, Tid tid) {
  const auto thread = process.cuda.threads.find(tid);
  if (thread == process.cuda.threads.end()) return;
  for (const CudaCall& call : thread->second.recent) hold(process, call, thread->second.seen, true);
}

void CudaChart::recount_memory(const Process& process, Time time) {
  std::int64_t bytes = 0;
  for (const auto& [key, object] : process.cuda.live) bytes += memory_of(process, object);
  lanes_.set_counter(process.pid(), Counter::device_memory, time, bytes);
}

void CudaChart::hold(const Process& process, const CudaCall& call, Time seen, bool from_log) {
  User& user = users_[process.key];
  Caller& caller = user.threads[call.tid];
  if (from_log && call.began <= caller.drawn_until) return;
  const auto [entry, added] = caller.held.try_emplace(call.began, Held{call, seen});
  if (!added && !entry->second.call.ended) {
    // A log does not name kernels.
    const std::string kernel = entry->second.call.kernel;
    entry->second = {call, seen};
    if (call.kernel.empty()) entry->second.call.kernel = kernel;
  }
  release(process, user, caller, calls_held);
}

void CudaChart::release(const Process& process, User& user, Caller& caller, std::size_t keep) {
  while (caller.held.size() > keep) {
    const auto oldest = caller.held.extract(caller.held.begin());
    const auto& [call, seen] = oldest.mapped();
    const bool in_flight = call.progress == CudaProgress::entered && caller.held.empty() && seen > call.began;
    Mark mark = mark_of(call, in_flight);
    mark.lane = lane_for(process, user, call);
    mark.begin = lanes_.when(call.began);
    if (call.ended || in_flight) mark.end = lanes_.when(std::max(call.began, call.ended.value_or(seen)));
    caller.drawn_until = std::max(caller.drawn_until, call.began);
    if (call.failed()) {
      lanes_.warn(mark, process);
    } else {
      lanes_.draw(std::move(mark));
    }
  }
}

LaneId CudaChart::lane_for(const Process& process, User& user, const CudaCall& call) {
  const Address context = call.kind == CudaKind::context && call.object != Address{} ? call.object : call.context;
  const bool made = call.stream > per_thread_stream;
  const bool per_thread = call.stream == per_thread_stream;
  const LaneId owner = lanes_.lane_of(process);
  // The calls of two threads may overlap, so each has a row.
  const auto id = id_of<LaneId>(LaneKind::cuda, owner, call.stream.has_value(), made ? *call.stream : context,
                                per_thread, call.tid);
  if (user.lanes.size() == most_remembered_lanes) user.lanes.clear();
  if (!user.lanes.insert(id).second) return id;

  const std::string of_context = context == Address{} ? "no context" : "context " + hex(context);
  const std::string name = made          ? stream_name(*call.stream)
                           : per_thread  ? fmt::format("default stream of thread {}, {}", call.tid, of_context)
                           : call.stream ? "default stream, " + of_context
                                         : of_context;
  // The device comes first, because a narrow column cuts the end of a name.
  const CudaObject* made_in = cuda_object_at(process.cuda, CudaKind::context, context, call.ended.value_or(call.began));
  const std::string device = made_in != nullptr && made_in->device ? fmt::format("device {}, ", *made_in->device) : "";
  lanes_.describe({id, LaneKind::cuda, fmt::format("CUDA {}{} (host-side times)", device, name),
                   lanes_.when(call.began), lanes_.recording(), owner, process.pid()});
  return id;
}

void CudaChart::end_thread(const Process& process, Tid tid) {
  const auto found = users_.find(process.key);
  if (found == users_.end() || !found->second.threads.contains(tid)) return;
  // Its log may be read a moment after it has gone.
  User& user = found->second;
  user.ended.push_back(tid);
  if (user.ended.size() <= ended_threads_held) return;
  if (auto oldest = user.threads.extract(user.ended.front())) release(process, user, oldest.mapped(), 0);
  user.ended.pop_front();
}

void CudaChart::end_program(const Process& process) {
  const auto user = users_.find(process.key);
  std::optional<Mark> gap = user != users_.end() ? std::exchange(user->second.gap, {}) : std::nullopt;
  if (!gap) return;
  gap->lane = lanes_.overview(gaps_lane);
  lanes_.draw(std::move(*gap));
}

void CudaChart::end_process(const Process& process) {
  end_program(process);
  auto user = users_.extract(process.key);
  if (!user) return;
  for (auto& [tid, caller] : user.mapped().threads) release(process, user.mapped(), caller, 0);
}

void CudaChart::end_processes(const Timeline& timeline, bool living_too) {
  for (auto next = users_.begin(); next != users_.end();) {
    const Process& process = timeline.processes().at(next++->first);
    if (process.exit || living_too) end_process(process);
  }
}

}  // namespace tracegpu
