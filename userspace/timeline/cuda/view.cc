#include "timeline/cuda/view.h"

#include <algorithm>

#include "timeline/cuda/codes.h"

namespace tracegpu {
namespace {

bool made_by(const CudaObject& object, Time time) { return !object.made || object.made->time <= time; }

// The export may have left no frame of its own, by a tail call, but the return address into its caller remains.
bool is_on_stack(const CudaCall& call, const Stack& stack) {
  const auto is_call = [&](const Frame& callee, const Frame& caller) {
    if (!callee.is(Role::gpu_driver)) return false;
    const std::string_view function = std::string_view(callee.function).substr(0, callee.function.find('_'));
    if (call.caller == Address{}) return function == call.name;
    return caller.address == call.caller && (function == call.name || !function.starts_with("cu"));
  };
  return std::ranges::adjacent_find(stack.frames, is_call) != stack.frames.end();
}

// Follows the last descriptor that arrived under that number back to the last that was exported under the sender's.
std::optional<CudaExporter> exporter_of_descriptor(const Timeline& timeline, const Process& importer,
                                                   const CudaShare& import) {
  const auto& transfers = timeline.transfers();
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot compile views
  for (auto transfer = transfers.rbegin(); transfer != transfers.rend(); ++transfer) {
    const auto& receipt = transfer->receipt;
    if (!receipt || receipt->pid != importer.pid() || receipt->time > import.act.time ||
        receipt->time < importer.key.started)
      continue;
    const std::vector<PassedFile>& arrived = receipt->what.end.files;
    const std::size_t index = std::ranges::find(arrived, import.descriptor, &PassedFile::number) - arrived.begin();
    if (index == arrived.size()) continue;
    const auto& send = transfer->send;
    const Process* sender = send ? timeline.process(send->pid, send->time) : nullptr;
    if (sender == nullptr || index >= send->what.end.files.size()) return std::nullopt;
    const auto& shares = sender->cuda.shares;
    const auto share = std::find_if(shares.rbegin(), shares.rend(), [&](const CudaShare& each) {
      return each.descriptor && each.descriptor == send->what.end.files[index].number && each.act.time <= send->time;
    });
    if (share == shares.rend() || !share->exported) return std::nullopt;
    return {{sender, &*share, &*transfer}};
  }
  return std::nullopt;
}

}  // namespace

CudaKey cuda_key(CudaKind kind, Address handle, Address context) {
  if (kind == CudaKind::stream && handle < per_thread_stream) return {kind, Address{}, context};
  return {std::min(kind, CudaKind::device_memory), handle, {}};
}

bool is_default_stream(const CudaObject& object) {
  return object.kind == CudaKind::stream && object.handle < per_thread_stream;
}

bool is_live_at(const CudaObject& object, Time time) {
  return made_by(object, time) && (!object.destroyed || object.destroyed->time > time);
}

const CudaObject* cuda_object_at(const CudaState& cuda, CudaKind kind, Address handle, Time time, Address context) {
  const CudaKey key = cuda_key(kind, handle, context);
  if (const auto live = cuda.live.find(key); live != cuda.live.end() && made_by(live->second, time))
    return &live->second;
  const auto gone = std::find_if(cuda.destroyed.rbegin(), cuda.destroyed.rend(), [&](const CudaObject& object) {
    return key_of(object) == key && made_by(object, time);
  });
  return gone == cuda.destroyed.rend() ? nullptr : &*gone;
}

const CudaObject* cuda_memory_at(const CudaState& cuda, Address address, Time time) {
  const CudaObject* best = nullptr;
  const auto rank = [&](const CudaObject& o) {
    return std::tuple(is_live_at(o, time), o.kind != CudaKind::reservation, o.made ? o.made->time : Time{});
  };
  const auto consider = [&](const CudaObject& object) {
    const bool holds = address >= object.handle && address - object.handle < std::max<std::uint64_t>(object.size, 1);
    if (object.kind < CudaKind::reservation || !holds || !made_by(object, time)) return;
    if (best == nullptr || rank(object) > rank(*best)) best = &object;
  };
  for (const auto& [key, object] : cuda.live) consider(object);
  std::ranges::for_each(cuda.destroyed, consider);
  return best;
}

bool has_whole_cuda_history(const Timeline& timeline, const Process& process) {
  return process.cuda.recorder.gaps.empty() && !process.cuda.recorder.name.empty() && process.cuda.dropped.live == 0 &&
         !timeline.losses().contains(lost_cuda_calls);
}

CudaThreadView view_cuda_thread(const Process& process, Tid tid, Time time, const Stack* stack) {
  const auto found = process.cuda.threads.find(tid);
  if (found == process.cuda.threads.end()) return {};
  const CudaThread& thread = found->second;
  // An earlier thread may have had this id.
  if (const Thread* owner = process.thread(tid, time); owner != nullptr && owner->origin.started > thread.seen)
    return {};

  CudaThreadView view{.contexts = thread.contexts};
  for (const CudaCall& call : thread.recent) {
    if (call.began > time) {
      view.contexts.assign(call.context == Address{} ? 0 : 1, call.context);
      break;
    }
    view.recent.push_back(&call);
  }
  if (!view.contexts.empty()) view.context = view.contexts.back();
  if (const CudaObject* context = cuda_object_at(process.cuda, CudaKind::context, view.context, time))
    view.device = context->device;
  if (view.recent.empty()) return view;
  const CudaCall& last = *view.recent.back();
  // A probe, which alone notes the caller, reads a failure's result before the call has cleaned up.
  const bool ask_stack =
      last.progress == CudaProgress::unwatched || (last.failed() && !last.asks_for_text && last.caller != Address{});
  const bool inside = (ask_stack && stack != nullptr && is_on_stack(last, *stack)) ||
                      (last.progress != CudaProgress::unwatched && last.ended.value_or(Time::max()) > time);
  if (inside) view.in_flight = &last;
  return view;
}

std::optional<CudaExporter> exporter_of(const Timeline& timeline, const Process& importer, const CudaShare& import) {
  if (import.exported) return std::nullopt;
  if (import.descriptor) return exporter_of_descriptor(timeline, importer, import);
  for (const auto& [key, process] : timeline.processes()) {
    for (const CudaShare& share : process.cuda.shares) {
      if (share.exported && import.token != Address{} && share.token == import.token) return {{&process, &share}};
    }
  }
  return std::nullopt;
}

std::vector<StackRef> cuda_stacks(const Process& process, std::optional<Address> address, Time time) {
  constexpr std::size_t most = 256;
  const CudaState& cuda = process.cuda;
  std::vector<StackRef> stacks;
  const auto add_act = [&](const std::optional<CudaAct>& act) {
    if (act && stacks.size() < most) stacks.push_back(act->stack);
  };
  const auto add = [&](const CudaObject& object) {
    add_act(object.made);
    add_act(object.destroyed);
  };
  add_act(cuda.initialized);
  if (cuda.inherited) add_act(cuda.inherited->initialized);
  for (const CudaStickyError& error : cuda.sticky_errors) stacks.push_back(error.call.stack);
  if (const CudaObject* memory = address ? cuda_memory_at(cuda, *address, time) : nullptr) add(*memory);
  for (const CudaStaleUse& use : cuda.stale_uses) add(use.object);
  for (const auto& [key, object] : cuda.live) {
    if (object.kind <= CudaKind::stream) add(object);
  }
  std::for_each(cuda.destroyed.rbegin(), cuda.destroyed.rend(), add);
  for (const auto& [key, object] : cuda.live) {
    if (object.kind >= CudaKind::memory_handle) add(object);
  }
  return stacks;
}

}  // namespace tracegpu
