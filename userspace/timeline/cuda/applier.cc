#include "timeline/cuda/applier.h"

#include <algorithm>

#include "timeline/cuda/codes.h"
#include "timeline/cuda/suspects.h"
#include "timeline/cuda/view.h"

namespace tracegpu {
namespace {

// What each of these bounds costs is counted in CudaDropped.
constexpr std::size_t most_destroyed_of_a_kind = 128;
constexpr std::size_t most_live = 1 << 17;
constexpr std::size_t most_threads = 2048;
constexpr std::size_t most_users = 64;
constexpr std::size_t most_shares = 4096;
constexpr std::size_t most_remarks = 32;  // stale uses, failures and sticky errors

bool has_room(const auto& entries, std::size_t most, std::uint64_t& dropped) {
  if (entries.size() >= most) dropped++;
  return entries.size() < most;
}

Address handle_of(const CudaCall& call) {
  if (call.kind == CudaKind::stream) return call.stream.value_or(Address{});
  return call.kind >= CudaKind::reservation ? call.address : call.object;
}

class CallApplier {
 public:
  CallApplier(Process& process, CudaCall call)
      : pid_(process.pid()),
        found_(process.found.value_or(Time{})),
        began_with_blocking_(process.program.cuda_launches_block),
        cuda_(process.cuda),
        call_(std::move(call)) {}

  // What holds for any call, however late it is learnt of. Returns it with what the process's state adds.
  const CudaCall& note_use() {
    cuda_.has_worked = cuda_.has_worked || call_.result == 0;
    if (call_.verb == CudaVerb::launch && call_.kind == CudaKind::kernel) name_launch();
    const bool makes = call_.verb == CudaVerb::make || call_.verb == CudaVerb::retain || call_.verb == CudaVerb::import;
    // A thread may well leave or replace a context that has been destroyed.
    if (call_.kind != CudaKind::context || call_.verb == CudaVerb::synchronize) {
      if (call_.verb != CudaVerb::initialize) use(CudaKind::context, call_.context);
    }
    if (call_.stream && !(makes && call_.kind == CudaKind::stream)) use_stream();
    const bool takes_handle =
        call_.kind == CudaKind::context || call_.kind == CudaKind::event || call_.kind == CudaKind::graph;
    if (takes_handle && !makes) use(call_.kind, call_.object);
    if (call_.failed()) note_failure();
    return call_;
  }

  // For a call that is announced as it happens, and so only once.
  void change_objects() {
    if (call_.verb == CudaVerb::initialize) return initialize();
    // A making with no result may have given out any old handle again, which must not then look stale.
    const bool makes = call_.verb == CudaVerb::make || call_.verb == CudaVerb::retain || call_.verb == CudaVerb::import;
    if (makes && !call_.result)
      std::erase_if(cuda_.destroyed, [&](const CudaObject& object) { return object.kind == call_.kind; });
    if (call_.result != 0) return;
    switch (call_.verb) {
      case CudaVerb::make:
        make();
        return;
      case CudaVerb::destroy:
        return destroy();
      case CudaVerb::retain:
        return retain();
      case CudaVerb::release:
      case CudaVerb::reset:
        return release_or_reset();
      case CudaVerb::begin_capture:
      case CudaVerb::end_capture:
        return capture();
      case CudaVerb::share:
      case CudaVerb::import:
        return share();
      case CudaVerb::look_up:
        return name_kernel(call_.source == Address{} ? call_.kernel : symbol_of(call_.source));
      default:
        return;
    }
  }

 private:
  // A handle is free for reuse at some point after its destroy begins, and is given out before its making returns.
  CudaAct act(Time time) const { return {pid_, call_.tid, time, call_.name, call_.stack}; }
  Time ended() const { return call_.ended.value_or(call_.began); }

  CudaObject* find(CudaKind kind, Address handle) {
    return const_cast<CudaObject*>(cuda_object_at(cuda_, kind, handle, call_.began, call_.context));
  }

  std::optional<int> device_of(CudaKind kind, Address handle) {
    const CudaObject* object = find(kind, handle);
    return object != nullptr ? object->device : std::nullopt;
  }

  CudaObject* use(CudaKind kind, Address handle) {
    if (handle == Address{} && kind != CudaKind::stream) return nullptr;
    CudaObject* object = find(kind, handle);
    if (object == nullptr) return infer(kind, handle);
    const bool stale = object->destroyed && object->destroyed->time < call_.began;
    // A default stream comes back with its context, and a destroy in progress is no use of what it destroys.
    if (!stale || is_default_stream(*object)) return stale ? infer(kind, handle) : object;
    const auto known = [&](const CudaStaleUse& use) { return same_call(use.call, call_); };
    if (std::ranges::none_of(cuda_.stale_uses, known) &&
        has_room(cuda_.stale_uses, most_remarks, cuda_.dropped.stale_uses))
      cuda_.stale_uses.push_back({call_, *object});
    return nullptr;
  }

  CudaObject* infer(CudaKind kind, Address handle) {
    if (kind != CudaKind::context && kind != CudaKind::stream) return nullptr;
    CudaObject object{.kind = kind, .handle = handle, .context = kind == CudaKind::stream ? call_.context : Address{}};
    // With nothing missed, a handle that nobody made is more likely garbage than an object.
    object.older_than_trace = !cuda_.recorder.gaps.empty() && !is_default_stream(object);
    if (call_.failed() || (cuda_.recorder.gaps.empty() && !is_default_stream(object) && call_.result != 0))
      return nullptr;
    if (!has_room(cuda_.live, most_live, cuda_.dropped.live)) return nullptr;
    if (kind == CudaKind::stream) object.device = device_of(CudaKind::context, call_.context);
    const auto [entry, added] = cuda_.live.try_emplace(key_of(object), object);
    return added ? &entry->second : nullptr;
  }

  void use_stream() {
    CudaObject* stream = *call_.stream == per_thread_stream ? nullptr : use(CudaKind::stream, *call_.stream);
    if (stream == nullptr || call_.verb == CudaVerb::destroy) return;
    const bool queues = call_.verb == CudaVerb::launch || call_.verb == CudaVerb::copy;
    call_.captured = queues && stream->capture_began && *stream->capture_began <= call_.began &&
                     call_.began < stream->capture_ended.value_or(Time::max());
    const auto user = std::ranges::find(stream->users, call_.tid, &CudaUser::tid);
    if (user != stream->users.end()) {
      *user = {call_.tid, std::min(user->first, call_.began), std::max(user->last, call_.began)};
      return;
    }
    if (!has_room(stream->users, most_users, cuda_.dropped.stream_users)) stream->users.erase(stream->users.begin());
    stream->users.push_back({call_.tid, call_.began, call_.began});
  }

  void note_failure() {
    // A process that has never used CUDA asks for an error's text on behalf of another.
    const bool may_have_called =
        cuda_.initialized || cuda_.has_worked || cuda_.inherited || !cuda_.recorder.gaps.empty();
    if (call_.asks_for_text && !may_have_called) return;
    keep_failure();
    if (!is_sticky(*call_.result)) return;
    // A thread with no known context most likely met the error of one that is known.
    const bool is_known = std::ranges::any_of(cuda_.sticky_errors, [&](const CudaStickyError& error) {
      const Address context = error.call.context;
      const bool same = context == call_.context || context == Address{} || call_.context == Address{};
      return same && call_.began < error.repaired.value_or(Time::max());
    });
    if (is_known || !has_room(cuda_.sticky_errors, most_remarks, cuda_.dropped.sticky_errors)) return;
    cuda_.sticky_errors.push_back({.call = call_,
                                   .device = device_of(CudaKind::context, likely_context()),
                                   .launches_block = cuda_.recorder.launches_block.value_or(began_with_blocking_)});
  }

  void keep_failure() {
    auto& failures = cuda_.failures;
    const auto place = std::ranges::upper_bound(failures, call_.began, {}, &CudaCall::began) - failures.begin();
    // Those that are dropped are the middle ones, and a thread's log may offer them again.
    const bool was_dropped = cuda_.dropped.failures > 0 && static_cast<std::size_t>(place) == most_remarks / 2;
    if (was_dropped || std::ranges::any_of(failures, [&](const CudaCall& other) { return same_call(other, call_); }))
      return;
    failures.insert(failures.begin() + place, call_);
    if (!has_room(failures, most_remarks + 1, cuda_.dropped.failures))
      failures.erase(failures.begin() + most_remarks / 2);
  }

  // With no probes on context switches the thread's context is unknown, unless the process has only one.
  Address likely_context() const {
    if (call_.context != Address{} || !cuda_.initialized) return call_.context;
    const auto is_context = [](const auto& entry) { return entry.second.kind == CudaKind::context; };
    if (std::ranges::count_if(cuda_.live, is_context) != 1) return {};
    return std::ranges::find_if(cuda_.live, is_context)->second.handle;
  }

  std::string symbol_of(Address handle) const {
    const auto found = cuda_.kernels.find(handle);
    return found != cuda_.kernels.end() && found->second.since <= call_.began ? found->second.symbol : "";
  }

  void name_kernel(const std::string& symbol) {
    if (symbol.empty()) {
      cuda_.kernels.erase(call_.object);
    } else if (cuda_.kernels.contains(call_.object) || has_room(cuda_.kernels, most_live, cuda_.dropped.kernels)) {
      CudaKernel& kernel = cuda_.kernels[call_.object];
      if (kernel.symbol != symbol) kernel = {call_.object, symbol, call_.began};
    }
  }

  void name_launch() {
    if (!call_.kernel.empty()) name_kernel(call_.kernel);
    call_.kernel = symbol_of(call_.object);
  }

  void initialize() {
    if (!cuda_.initialized) cuda_.initialized = act(call_.began);
    if (call_.result && cuda_.init_result != 0) cuda_.init_result = call_.result;
  }

  void bury(std::map<CudaKey, CudaObject>::iterator entry, CudaAct how) {
    CudaObject object = std::move(entry->second);
    cuda_.live.erase(entry);
    object.destroyed = std::move(how);
    auto& gone = cuda_.destroyed;
    if (static_cast<std::size_t>(std::ranges::count(gone, object.kind, &CudaObject::kind)) >=
        most_destroyed_of_a_kind) {
      gone.erase(std::ranges::find(gone, object.kind, &CudaObject::kind));
      cuda_.dropped.destroyed++;
    }
    gone.push_back(std::move(object));
  }

  CudaObject* make() {
    CudaObject object{.kind = call_.kind, .handle = handle_of(call_), .size = call_.size, .made = act(ended())};
    const bool green = call_.source != Address{} && (call_.kind == CudaKind::stream || call_.kind == CudaKind::context);
    const bool in_context = call_.kind >= CudaKind::stream && call_.kind != CudaKind::memory_handle &&
                            call_.kind != CudaKind::reservation && call_.kind != CudaKind::mapped_memory;
    // What the stream-ordered allocator gives out belongs to the stream's device, and outlives any context.
    const bool from_pool = call_.kind == CudaKind::device_memory && call_.stream;
    if (in_context && !green && !from_pool && !call_.name.starts_with("cuLibrary")) object.context = call_.context;
    object.older_than_trace = ended() < found_;
    object.imported = call_.verb == CudaVerb::import;
    if (call_.device) {
      object.device = call_.device;
    } else if (green) {
      object.device = device_of(CudaKind::green_context, call_.source);
    } else if (call_.kind == CudaKind::mapped_memory) {
      const CudaObject* memory = find(CudaKind::memory_handle, call_.object);
      object.device = memory != nullptr ? memory->device : std::nullopt;
      object.imported = memory != nullptr && memory->imported;
    } else if (from_pool && *call_.stream > per_thread_stream) {
      if (call_.name == "cuMemAllocAsync") object.device = device_of(CudaKind::stream, *call_.stream);
    } else if (in_context && !object.imported && call_.kind != CudaKind::pinned_memory) {
      object.device = device_of(CudaKind::context, call_.context);
    }

    const CudaKey key = key_of(object);
    if (const CudaObject* earlier = cuda_object_at(cuda_, object.kind, object.handle, Time::max()))
      object.generation = earlier->generation + 1;
    // Its destroy was lost, or has yet to return.
    if (const auto earlier = cuda_.live.find(key); earlier != cuda_.live.end()) bury(earlier, {.time = ended()});
    return has_room(cuda_.live, most_live, cuda_.dropped.live) ? &(cuda_.live[key] = std::move(object)) : nullptr;
  }

  void destroy_contents(Address context) {
    for (auto next = cuda_.live.begin(); next != cuda_.live.end();) {
      const auto entry = next++;
      if (entry->second.context == context) bury(entry, act(call_.began));
    }
    for (CudaStickyError& error : cuda_.sticky_errors) {
      if (error.call.context == context && !error.repaired) error.repaired = ended();
    }
  }

  void destroy() {
    const CudaKey key = cuda_key(call_.kind, handle_of(call_));
    if (key.handle == Address{}) return;  // such a call succeeds, and does nothing
    CudaObject* object = find(call_.kind, key.handle);
    if (object != nullptr && object->destroyed) {
      if (object->destroyed->call.empty()) object->destroyed = act(call_.began);
      return;
    }
    if (object == nullptr) {
      const CudaObject unseen{
          .kind = call_.kind, .handle = key.handle, .older_than_trace = !cuda_.recorder.gaps.empty()};
      if (!cuda_.live.try_emplace(key, unseen).second) return;
    }
    bury(cuda_.live.find(key), act(call_.began));
    if (call_.kind == CudaKind::context) destroy_contents(key.handle);
    if (call_.kind != CudaKind::mapped_memory) return;
    // One cuMemUnmap may cover many mappings.
    const CudaKey end = cuda_key(call_.kind, key.handle + call_.size);
    for (auto next = cuda_.live.lower_bound(key); next != cuda_.live.end() && next->first < end;)
      bury(next++, act(call_.began));
  }

  void retain() {
    const auto known = cuda_.live.find(cuda_key(CudaKind::context, call_.object));
    CudaObject* context = known != cuda_.live.end() ? &known->second : make();
    if (context == nullptr || !call_.device) return;
    context->device = call_.device;
    context->primary = true;
    context->retains++;
  }

  void release_or_reset() {
    const auto entry = std::ranges::find_if(
        cuda_.live, [&](const auto& each) { return each.second.primary && each.second.device == call_.device; });
    if (entry == cuda_.live.end()) return;
    CudaObject& context = entry->second;
    if (context.handle == Address{}) return;
    if (call_.verb == CudaVerb::reset) return destroy_contents(context.handle);
    // After a gap, others may hold it too.
    if (context.retains == 0 || --context.retains > 0 || !cuda_.recorder.gaps.empty()) return;
    destroy_contents(context.handle);
    bury(entry, act(call_.began));
  }

  void capture() {
    cuda_.has_captured = true;
    CudaObject* stream = find(CudaKind::stream, call_.stream.value_or(Address{}));
    if (stream == nullptr) return;
    stream->capture_ended = call_.verb == CudaVerb::end_capture ? std::optional(ended()) : std::nullopt;
    if (call_.verb == CudaVerb::begin_capture) stream->capture_began = ended();
  }

  void share() {
    const bool exported = call_.verb == CudaVerb::share;
    const CudaObject* object = exported ? find(call_.kind, handle_of(call_)) : make();
    if (!has_room(cuda_.shares, most_shares, cuda_.dropped.shares)) cuda_.shares.erase(cuda_.shares.begin());
    cuda_.shares.push_back({exported, call_.kind, handle_of(call_), act(exported ? ended() : call_.began),
                            call_.descriptor, call_.source, object != nullptr ? object->device : std::nullopt,
                            object != nullptr ? object->size : 0});
  }

  Pid pid_;
  Time found_;
  bool began_with_blocking_;
  CudaState& cuda_;
  CudaCall call_;
};

}  // namespace

void apply_cuda(Process& process, const CudaCall& call) {
  CallApplier applier(process, call);
  applier.note_use();
  applier.change_objects();
}

void apply_cuda(Process& process, Tid tid, Time time, const CudaThreadSeen& seen) {
  CudaState& cuda = process.cuda;
  CudaThread thread{tid, time, seen.contexts, {}, seen.calls};
  for (const CudaCall& call : seen.recent) {
    // The log of a thread that has called exec stays until its next call.
    if (call.began < process.executed.value_or(Time{})) return;
    CallApplier applier(process, call);
    thread.recent.push_back(applier.note_use());
    if (call.verb == CudaVerb::initialize) applier.change_objects();
  }
  std::vector<CudaCall> work;
  for (const CudaCall& call : seen.work) work.push_back(CallApplier(process, call).note_use());
  for (CudaStickyError& error : cuda.sticky_errors) {
    cuda.dropped.calls_before_errors += add_calls_before(error, thread, work, seen.work_calls);
    for (const auto& [other_tid, other] : cuda.threads) {
      if (seen.at_error && !process.threads.contains(other_tid))
        cuda.dropped.calls_before_errors += add_calls_before(error, other, {}, 0);
    }
  }
  if (!cuda.threads.contains(tid) && !has_room(cuda.threads, most_threads, cuda.dropped.threads))
    cuda.threads.erase(std::ranges::min_element(cuda.threads, {}, [](const auto& each) { return each.second.seen; }));
  cuda.threads[tid] = std::move(thread);
}

void apply_cuda(Process& process, CudaBacklog backlog) {
  for (CudaStreamBacklog& stream : backlog.streams) {
    if (stream.oldest) stream.oldest = CallApplier(process, *stream.oldest).note_use();
  }
  process.cuda.backlog = std::move(backlog);
}

CudaState cuda_after_fork(const Process& parent) {
  const CudaState& theirs = parent.cuda;
  if (!theirs.used()) return {};
  CudaState cuda{.recorder = theirs.recorder, .inherited = theirs.inherited};
  cuda.nccl.recorder = theirs.nccl.recorder;
  // The driver maps its device files as it initializes.
  const auto is_device_file = [](const auto& entry) { return entry.second.path.starts_with("/dev/nvidia"); };
  if (!cuda.inherited && (theirs.initialized || theirs.has_worked ||
                          std::ranges::any_of(parent.memory.content().mappings, is_device_file))) {
    cuda.inherited = {parent.pid(), theirs.initialized, theirs.init_result};
  }
  for (const auto& [key, object] : theirs.live) {
    if (object.kind == CudaKind::event || object.kind == CudaKind::module) continue;
    cuda.live.emplace_hint(cuda.live.end(), key, object)->second.users.clear();
  }
  return cuda;
}

}  // namespace tracegpu
