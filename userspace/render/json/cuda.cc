#include "render/json/cuda.h"

#include "render/json/collectives.h"
#include "render/json/xid.h"
#include "timeline/cuda/codes.h"
#include "timeline/cuda/kernel_name.h"
#include "timeline/cuda/suspects.h"
#include "timeline/cuda/view.h"

namespace tracegpu {
namespace {

Json handle_or_null(Address handle) { return handle == Address{} ? Json() : Json(hex(handle)); }

Json to_json(const CudaCall& call, Time time) {
  const bool known = call.result && call.ended <= time;
  Json json{{"call", call.name},
            {"stream", call.stream ? Json(hex(*call.stream)) : Json()},
            {"result", known ? Json(*call.result) : Json()},
            {"tid", call.tid},
            {"context", handle_or_null(call.context)},
            {"before_s", seconds(time - call.began)}};
  if (known && call.failed()) json["error"] = cuda_result_name(*call.result);
  if (!call.kernel.empty()) json.update(Json{{"kernel", kernel_name(call.kernel)}, {"kernel_symbol", call.kernel}});
  if (call.object != Address{}) json["handle"] = hex(call.object);
  if (call.address != Address{}) json["address"] = hex(call.address);
  if (call.source != Address{}) json["source"] = hex(call.source);
  if (call.size > 0) json["size"] = call.size;
  if (call.device) json["device"] = *call.device;
  if (call.descriptor) json["descriptor"] = *call.descriptor;
  if (call.asks_for_text) json["asks_for_text"] = true;
  if (call.captured) json["captured"] = true;
  return json;
}

Json to_json(const std::vector<const CudaCall*>& calls, Time time) {
  return array_of(calls, [&](const CudaCall* call) { return to_json(*call, time); });
}

Json to_json(const CudaThreadView& view, Time time) {
  return {{"context", handle_or_null(view.context)},
          {"in_flight", view.in_flight != nullptr ? to_json(*view.in_flight, time) : Json()},
          {"recent", to_json(view.recent, time)},
          {"device", or_null(view.device)},
          {"context_stack", array_of(view.contexts, [](Address context) { return hex(context); })}};
}

Json site_of(const Timeline& timeline, const StackRef& reference) {
  const Stack* stack = timeline.stack(reference);
  const Frame* site = stack != nullptr ? call_site(*stack) : nullptr;
  return site != nullptr ? Json(describe(*site)) : Json();
}

class ProcessJson {
 public:
  ProcessJson(const Timeline& timeline, const Process& process, Time time)
      : timeline_(timeline), process_(process), cuda_(process.cuda), time_(time) {}

  Json all(std::optional<Address> fault_address) const {
    const CudaObject* at_fault = fault_address ? cuda_memory_at(cuda_, *fault_address, time_) : nullptr;
    Json json{{"recorder", or_null(cuda_.recorder.name)},
              {"why", cuda_.recorder.why},
              {"library", or_null(cuda_.recorder.library)},
              {"gaps", cuda_.recorder.gaps},
              {"initialized", act(cuda_.initialized)},
              {"init_result", or_null(cuda_.init_result)},
              {"inherited", inheritance()},
              {"fault_memory", at_fault != nullptr ? object(*at_fault) : Json()}};
    for (const char* key : {"live", "destroyed", "stale_uses", "failures", "shares"}) json[key] = Json::array();
    for (const CudaDroppedCount& each : counts_of(cuda_.dropped)) json["dropped"][std::string(each.key)] = each.count;
    const auto add = [&](const CudaObject& each) {
      if (!each.made || each.made->time <= time_) json[is_live_at(each, time_) ? "live" : "destroyed"] += object(each);
    };
    for (const auto& [key, each] : cuda_.live) add(each);
    std::ranges::for_each(cuda_.destroyed, add);
    for (const CudaStaleUse& use : cuda_.stale_uses) {
      if (use.call.began <= time_)
        json["stale_uses"] += Json{{"call", to_json(use.call, time_)}, {"object", object(use.object)}};
    }
    for (const CudaCall& call : cuda_.failures) {
      if (call.began <= time_) json["failures"] += to_json(call, time_);
    }
    for (const CudaShare& each : cuda_.shares) {
      if (each.act.time <= time_) json["shares"] += share(each);
    }
    json["xids"] = xids_json(timeline_, process_, time_);
    if (const CudaStreamBacklog* stream = oldest_unfinished_launch(process_, time_)) {
      json["oldest_unfinished_launch"] = {{"call", to_json(*stream->oldest, time_)},
                                          {"launches", stream->launches},
                                          {"older_may_be_unfinished", stream->finished_before < cuda_.backlog->since}};
    }
    if (const NcclState& nccl = cuda_.nccl; !nccl.recorder.library.empty() || !nccl.communicators.empty()) {
      json["nccl"] = {{"library", or_null(nccl.recorder.library)},
                      {"why_not_recorded", or_null(nccl.recorder.failure)},
                      {"communicators", communicators_json(communicators_of(timeline_, process_, time_))},
                      {"dropped", nccl.dropped_communicators}};
    }
    return json;
  }

 private:
  Json act(const std::optional<CudaAct>& act) const {
    if (!act || act->time > time_) return {};
    return {{"call", or_null(act->call)},
            {"pid", act->pid},
            {"tid", act->tid},
            {"before_s", seconds(time_ - act->time)},
            {"site", site_of(timeline_, act->stack)}};
  }

  Json inheritance() const {
    if (!cuda_.inherited) return {};
    return {{"pid", cuda_.inherited->from},
            {"initialized", act(cuda_.inherited->initialized)},
            {"init_result", or_null(cuda_.inherited->result)}};
  }

  Json object(const CudaObject& object) const {
    Json json{{"kind", cuda_kind_name(object.kind)},
              {"handle", hex(object.handle)},
              {"generation", object.generation},
              {"context", handle_or_null(object.context)},
              {"device", or_null(object.device)},
              {"older_than_trace", object.older_than_trace},
              {"made", act(object.made)},
              {"destroyed", act(object.destroyed)}};
    if (object.kind >= CudaKind::memory_handle) json.update(Json{{"size", object.size}, {"imported", object.imported}});
    if (object.kind == CudaKind::context) json["primary"] = object.primary;
    if (object.kind != CudaKind::stream) return json;
    json["capturing"] =
        object.capture_began && *object.capture_began <= time_ && object.capture_ended.value_or(Time::max()) > time_;
    json["used_by"] = Json::array();
    for (const CudaUser& user : object.users) {
      if (user.first <= time_) json["used_by"] += user.tid;
    }
    return json;
  }

  Json share(const CudaShare& share) const {
    const auto from = exporter_of(timeline_, process_, share);
    return {{"direction", share.exported ? "export" : "import"},
            {"kind", cuda_kind_name(share.kind)},
            {"handle", hex(share.handle)},
            {"descriptor", or_null(share.descriptor)},
            {"by", act(share.act)},
            {"from", !from ? Json()
                           : Json{{"pid", from->process->pid()},
                                  {"handle", hex(from->share->handle)},
                                  {"descriptor", or_null(from->share->descriptor)},
                                  {"device", or_null(from->share->device)},
                                  {"size", from->share->size}}}};
  }

  const Timeline& timeline_;
  const Process& process_;
  const CudaState& cuda_;
  Time time_;
};

}  // namespace

Json cuda_thread_json(const Process& process, const ThreadView& thread, Time time) {
  return to_json(view_cuda_thread(process, thread.thread->tid, time, thread.stack_delay ? nullptr : thread.stack),
                 time);
}

Json cuda_process_json(const Timeline& timeline, const Process& process, Time time,
                       std::optional<Address> fault_address) {
  return process.cuda.used() ? ProcessJson(timeline, process, time).all(fault_address) : Json();
}

Json cuda_error_json(const Timeline& timeline, const Incident& incident) {
  if (incident.sticky_error() == nullptr) return {};
  const CudaStickyError& error = *incident.sticky_error();
  const CudaSuspects suspects = find_suspects(incident.process->cuda, error);
  return {{"call", to_json(error.call, incident.time)},
          {"site", site_of(timeline, error.call.stack)},
          {"meaning", meaning_of_sticky_error(error.call.result.value_or(0))},
          {"device", or_null(error.device)},
          {"unsynchronized", to_json(suspects.unfinished, incident.time)},
          {"unsynchronized_may_be_cut", suspects.may_be_cut},
          {"launches_block", error.launches_block},
          {"culprit", suspects.culprit != nullptr ? to_json(*suspects.culprit, incident.time) : Json()}};
}

void add_cuda_json(const Timeline& timeline, const JsonStream::Append& append) {
  for (const auto& each : timeline.processes()) {
    const Process& process = each.second;
    if (!process.cuda.used()) continue;
    const Time time = process.exit ? process.exit->time : timeline.now();
    Json json{{"pid", process.pid()}, {"comm", process.name}};
    json.update(cuda_process_json(timeline, process, time));
    json["threads"] = array_of(process.cuda.threads, [&](const auto& entry) {
      Json thread{{"tid", entry.first}, {"calls", entry.second.calls}};
      thread.update(to_json(view_cuda_thread(process, entry.first, time, nullptr), time));
      return thread;
    });
    append(json);
  }
}

Json gpu_dump_json(const Timeline& timeline, const Incident& incident, FramesJson frames) {
  const Stack* stack = gpu_stack_of(timeline, incident);
  if (stack == nullptr) return {};
  Json json{{"path", incident.process->cuda.dump->path}, {"trouble", or_null(stack->cut)}};
  if (!stack->gpu) return json;
  const GpuFault& fault = *stack->gpu;
  const auto coordinates = [](const std::optional<GpuCoordinates>& known) { return known ? Json(*known) : Json(); };
  json.update(Json{{"exception", meaning_of_gpu_exception(fault.exception).name},
                   {"exception_code", fault.exception},
                   {"kernel", or_null(fault.kernel)},
                   {"kernel_symbol", or_null(fault.symbol)},
                   {"device", fault.device},
                   {"device_name", or_null(fault.device_name)},
                   {"block", coordinates(fault.block)},
                   {"thread", coordinates(fault.thread)},
                   {"grid_size", coordinates(fault.grid_size)},
                   {"block_size", coordinates(fault.block_size)},
                   {"warps", fault.warps},
                   {"exact_pc", fault.has_exact_pc},
                   {"frames", frames(stack)}});
  return json;
}

}  // namespace tracegpu
