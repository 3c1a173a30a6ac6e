#include "render/json/endings.h"
#include "phrases/calls.h"

namespace tracegpu {

Json exception_json(const Incident& incident, FramesJson frames) {
  constexpr const char* links[] = {"", "cause", "context", "member"};
  const auto* raised = std::get_if<Exception>(&incident.what);
  if (raised == nullptr) return {};
  Json chain = Json::array();
  for (const PythonException& each : raised->chain.subspan(1)) {
    chain.push_back({{"link", links[static_cast<int>(each.link)]},
                     {"type", each.type},
                     {"text", each.text},
                     {"traceback", frames(&each.traceback)}});
  }
  return {{"type", raised->chain[0].type},
          {"text", raised->chain[0].text},
          {"traceback", frames(raised->traceback.get())},
          {"chain", chain},
          {"passed_on", raised->passed_on},
          {"exit_call", raised->exit_call != nullptr ? frames(raised->exit_call) : Json()}};
}

Json thread_exceptions_json(const Incident& incident, FramesJson frames) {
  Json all = Json::array();
  for (const ExceptionSeen& seen : incident.process->exceptions) {
    if (!ended_thread(seen) || seen.time > incident.time) continue;
    all.push_back({{"tid", seen.tid},
                   {"before_s", seconds(incident.time - seen.time)},
                   {"type", seen.chain[0].type},
                   {"text", seen.chain[0].text},
                   {"traceback", frames(&seen.chain[0].traceback)}});
  }
  return all;
}

Json failed_calls_json(const Incident& incident, FramesJson frames) {
  const OutsideCall* reported = call_that_failed(incident);
  return array_of(recent_failed_calls(incident), [&](const OutsideCall* call) {
    const auto& mount = call->mount;
    return Json{
        {"call", call->name},
        {"error", error_name(call->error)},
        {"tid", call->tid},
        {"before_s", seconds(incident.time - call->time)},
        {"path", or_null(call->path)},
        {"local", or_null(call->local)},
        {"peer", or_null(call->peer)},
        {"mount", mount ? Json{{"point", mount->point}, {"type", mount->type}, {"source", mount->source}} : Json()},
        {"frames", frames(&call->line)},
        {"reported", call == reported}};
  });
}

}  // namespace tracegpu
