#include "render/json/report.h"

#include "incidents/incident_view.h"
#include "incidents/thread_view.h"
#include "render/json/collectives.h"
#include "render/json/cuda.h"
#include "render/json/descriptors.h"
#include "render/json/endings.h"
#include "render/json/jobs.h"
#include "render/json/last_moments.h"
#include "render/json/stream.h"
#include "render/json/time_shares.h"
#include "render/json/waits.h"
#include "render/json/xid.h"
#include "timeline/labels.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

constexpr int report_format = 1;

Json to_json(const Actor* actor) {
  return actor == nullptr ? Json() : Json{{"pid", actor->pid}, {"tid", actor->tid}, {"comm", actor->name}};
}

Json to_json(const Frame& frame) {
  return {{"kind", frame.kind == FrameKind::python ? "python" : "native"},
          {"function", or_null(frame.function)},
          {"module", or_null(frame.module)},
          {"offset", or_null(frame.offset)},
          {"offset_kind", !frame.offset_kind                       ? Json()
                          : *frame.offset_kind == OffsetKind::file ? "file"
                                                                   : "address"},
          {"file", or_null(frame.file)},
          {"line", frame.line > 0 ? Json(frame.line) : Json()},
          {"address", frame.kind == FrameKind::python ? Json() : Json(hex(frame.address))},
          {"build_id", or_null(frame.build_id)},
          {"inlined", frame.inlined},
          {"note", or_null(frame.note)}};
}

Json to_json(const Finding& finding) {
  return {
      {"id", finding.id},           {"confidence", confidence_name(finding.confidence)}, {"symptom", finding.symptom},
      {"summary", finding.summary}, {"evidence", sentences_of(finding.evidence)},        {"advice", finding.advice}};
}

Json frames_of(const Stack* stack) {
  return stack == nullptr ? Json::array() : array_of(stack->frames, [](const Frame& frame) { return to_json(frame); });
}

Json to_json(const Mapping* mapping) {
  if (mapping == nullptr) return {};
  return {{"start", hex(mapping->range.start)},
          {"end", hex(mapping->range.end)},
          {"protection", mapping->protection},
          {"path", or_null(mapping->path)},
          {"older_than_trace", mapping->older_than_trace}};
}

Json gil_of(const ThreadView& view) {
  const PythonState state = view.stack != nullptr ? view.stack->python.value_or(PythonState{}) : PythonState{};
  return state.holds_gil ? Json("holds") : state.waits_for_gil ? Json("waits") : Json();
}

Json python(const Process& process, const PythonView& view) {
  if (!process.interpreter) return {};
  const bool known = view.why_no_frames.empty();
  return {{"version", process.interpreter->version},
          {"why_no_frames", or_null(view.why_no_frames)},
          {"gil_holder", view.gil_holder != nullptr ? Json(view.gil_holder->tid) : Json()},
          {"collecting", known ? Json(view.collecting) : Json()},
          {"finalizing", known ? Json(view.finalizing) : Json()}};
}

Json process_fields(const Process& process) {
  const Labels labels = labels_of(process.program);
  return {{"pid", process.pid()},
          {"comm", process.name},
          {"rank", or_null(process.program.rank)},
          {"job_id", or_null(process.program.job_id)},
          {"slurm_job", or_null(labels.slurm_job)},
          {"pod_uid", or_null(labels.pod_uid)},
          {"container", or_null(labels.container)},
          {"container_pid", process.inner_pid != process.pid() ? Json(process.inner_pid) : Json()},
          {"parent_pid", process.parent},
          {"uid", process.program.uid},
          {"command", process.program.arguments},
          {"older_than_trace", process.found.has_value()},
          {"exit", process.exit ? Json(describe_exit(*process.exit)) : Json()}};
}

class TimelineJson {
 public:
  explicit TimelineJson(const Timeline& timeline) : timeline_(timeline) {}

  Json incident(const Incident& incident) const {
    const IncidentView view(timeline_, incident);
    Json json{{"kind", incident.kind_name()}};
    json.update(process_fields(*incident.process));
    json.update(Json{
        {"tid", incident.thread != nullptr ? incident.thread->tid : leader_of(incident.process->pid())},
        {"host", timeline_.header().host},
        {"time", wall_clock(incident.time)},
        {"signal", incident.signal() != 0 ? Json(signal_name(incident.signal())) : Json()},
        {"code", incident.code() ? Json(signal_code_name(incident.signal(), *incident.code())) : Json()},
        {"address", or_null(incident.address())},
        {"sender", to_json(incident.sender())},
        {"oom_killed", incident.process->oom_kill.has_value()},
        {"fault", fault(view)},
        {"last_words", last_words_json(view)},
        {"exception", exception_json(incident, frames_of)},
        {"thread_exceptions", thread_exceptions_json(incident, frames_of)},
        {"failed_calls", failed_calls_json(incident, frames_of)},
        {"limits", resource_limits_json(view)},
        {"descriptors", descriptor_table_json(incident.process->descriptors)},
        {"fd_loss", descriptor_loss_json(timeline_, *incident.process)},
        {"fork", fork(*incident.process)},
        {"threads", threads(*incident.process, view.threads, incident.time)},
        {"cuda", cuda_process_json(timeline_, *incident.process, incident.time, incident.address())},
        {"cuda_error", cuda_error_json(timeline_, incident)},
        {"gpu_dump", gpu_dump_json(timeline_, incident, frames_of)},
        {"hang", hang_json(incident)},
        {"slow", slow_json(incident)},
        {"python", python(view.process, view.python)},
        {"blame", blame_name(incident.blame)},
        {"action", action_name(incident.action)},
        {"blamed_host", or_null(incident.blamed_host)},
        {"blamed_gpu", or_null(incident.blamed_gpu)},
        {"root", incident.root ? Json(*incident.root) : Json()},
        {"survived", incident.survivor != nullptr},
        {"circumstances", incident.circumstances},
        {"signature", incident.signature},
        {"findings", array_of(incident.findings, [](const Finding& f) { return to_json(f); })},
        {"consequences", array_of(incident.consequences, [&](const Consequence& c) { return consequence(c); })},
    });
    return json;
  }

  void add_living(const JsonStream::Append& append) const {
    const std::optional<WaitGraph> graph = graph_of_last_look(timeline_);
    for (const auto& [key, process] : timeline_.processes()) {
      const auto views = graph ? view_waiting_threads(*graph, process) : view_living_threads(timeline_, process);
      if (process.exit || views.empty()) continue;
      Json json = process_fields(process);
      json["threads"] = threads(process, views, timeline_.now());
      append(json);
    }
  }

  Json recording(bool truncated) const {
    const Header& header = timeline_.header();
    return {{"host", header.host},
            {"kernel", header.kernel},
            {"target", header.target},
            {"started", wall_clock(header.started)},
            {"duration_s", seconds(timeline_.now() - header.started)},
            {"end_reason", or_null(timeline_.end_reason())},
            {"truncated", truncated},
            {"window_start", timeline_.window_start() ? Json(wall_clock(*timeline_.window_start())) : Json()},
            {"hooks", header.hooks},
            {"missing_features", array_of(header.missing,
                                          [](const MissingFeature& f) {
                                            return Json{{"name", f.name}, {"effect", f.effect}};
                                          })},
            {"losses", timeline_.losses()}};
  }

 private:
  double wall_clock(Time time) const { return tracegpu::wall_clock(timeline_, time); }

  Json creator(const Origin& origin) const {
    if (origin.older_than_trace) return {};
    return {{"tid", origin.creator}, {"frames", frames_of(timeline_.stack(origin.stack))}};
  }

  Json threads(const Process& process, const std::vector<ThreadView>& views, Time time) const {
    return array_of(views, [&](const ThreadView& view) {
      const Snapshot* snapshot = view.snapshot;
      const bool in_syscall = snapshot != nullptr && snapshot->state != "running" && snapshot->syscall;
      Json json{{"tid", view.thread->tid},
                {"name", view.thread->name},
                {"crashed", view.crashed},
                {"state", snapshot != nullptr ? Json(snapshot->state) : Json()},
                {"syscall", in_syscall ? Json(snapshot->syscall->name) : Json()},
                {"gil", gil_of(view)},
                {"age_s", seconds(time - view.thread->origin.started)},
                {"older_than_trace", view.thread->origin.older_than_trace},
                {"creator", creator(view.thread->origin)},
                {"frames", frames_of(view.stack)},
                {"stack_cut", view.stack != nullptr ? or_null(view.stack->cut) : Json("not captured")},
                {"stack_delay_s", view.stack_delay ? Json(seconds(*view.stack_delay)) : Json()},
                {"cuda", cuda_thread_json(process, view, time)}};
      add_wait_json(json, view);
      return json;
    });
  }

  Json fork(const Process& process) const {
    if (!process.fork) return {};
    return {
        {"tid", process.fork->by},
        {"frames", frames_of(timeline_.stack(process.fork->stack))},
        {"threads_left_behind", array_of(process.fork->left_behind, [&](const ThreadLeftBehind& left) {
           return Json{{"pid", left.pid}, {"tid", left.tid}, {"name", left.name}, {"creator", creator(left.origin)}};
         })}};
  }

  Json unmapping(const AddressFacts& facts, Time time) const {
    if (facts.unmapping == nullptr) return {};
    constexpr const char* removals[] = {"munmap", "mremap", "brk", "fork"};
    const Unmapping& gone = *facts.unmapping;
    return {{"how", removals[static_cast<std::size_t>(gone.how)]},
            {"pid", gone.pid},
            {"tid", gone.tid},
            {"before_s", seconds(time - gone.time)},
            {"was", to_json(facts.was)},
            {"frames", frames_of(timeline_.stack(gone.stack))}};
  }

  Json fault(const IncidentView& view) const {
    const Incident& incident = view.incident;
    if (incident.fault() == nullptr) return {};
    const Fault& fault = *incident.fault();
    const AddressFacts& facts = view.site;
    const Frame* handler = view.handler;
    const Time forgotten = incident.process->memory.content().forgotten_until;
    Json registers = Json::object();
    for (const Register& each : fault.registers) registers[each.name] = hex(each.value);
    return {{"access", or_null(fault.access)},
            {"cpu", fault.cpu},
            {"code_bytes", or_null(fault.code_bytes)},
            {"registers", registers},
            {"handled", fault.handled},
            {"handler", handler != nullptr ? or_null(handler->function) : Json()},
            {"mapping", to_json(facts.mapping ? &*facts.mapping : nullptr)},
            {"received_from", facts.received != nullptr
                                  ? Json{{"pid", facts.received->from != Pid{} ? Json(facts.received->from) : Json()},
                                         {"name", facts.received->name}}
                                  : Json()},
            {"unmapped", unmapping(facts, incident.time)},
            {"forgotten_before_s",
             forgotten != Time{} ? Json(seconds(std::max(incident.time - forgotten, Duration{}))) : Json()}};
  }

  static Json consequence(const Consequence& consequence) {
    constexpr const char* relations[] = {"followed", "echoed", "killed"};
    const Process& process = *consequence.process;
    return {{"pid", process.pid()},
            {"how", process.exit ? describe_exit(*process.exit) : "dying"},
            {"comm", process.name},
            {"rank", or_null(process.program.rank)},
            {"relation", relations[static_cast<std::size_t>(consequence.relation)]},
            {"exception", consequence.exception != nullptr ? Json(describe(*consequence.exception)) : Json()},
            {"sender", to_json(consequence.killer)}};
  }

  const Timeline& timeline_;
};

}  // namespace

void write_json_report(const std::vector<Analysis>& analyses, Duration clock_error,
                       const std::function<void(std::string_view)>& sink) {
  using Append = JsonStream::Append;
  // Pids repeat from one host to the next.
  const auto placed = [&](Json entry, const Analysis& analysis) {
    entry.update({{"host", analysis.timeline->header().host}, {"recording", &analysis - analyses.data()}});
    return entry;
  };
  JsonStream report(sink);
  const auto add_from_each = [&](std::string_view key, const auto& add) {
    report.add_array(key, [&](const Append& append) {
      for (const Analysis& analysis : analyses)
        add(*analysis.timeline, [&](const Json& entry) { append(placed(entry, analysis)); });
    });
  };
  std::uint64_t lost = 0;
  std::multimap<double, std::pair<const Analysis*, const Incident*>> by_time;
  for (const Analysis& analysis : analyses) {
    lost += analysis.timeline->lost_events() + analysis.timeline->unsaved_events();
    for (const Incident& incident : analysis.incidents)
      by_time.insert({wall_clock(*analysis.timeline, incident.time), {&analysis, &incident}});
  }
  report.add("format", report_format);
  report.add("lost_events", lost);
  report.add_array("incidents", [&](const Append& append) {
    for (const auto& [time, each] : by_time)
      append(placed(TimelineJson(*each.first->timeline).incident(*each.second), *each.first));
  });
  add_from_each("fd_transfers", add_transfers);
  add_from_each("fd_send_failures", add_failed_sends);
  add_from_each("living",
                [](const Timeline& timeline, const Append& append) { TimelineJson(timeline).add_living(append); });
  add_from_each("cuda_processes", add_cuda_json);
  if (const auto joined = compare_collectives(timelines_of(analyses), {.clock_error = clock_error}); !joined.empty())
    report.add("communicators", communicators_json(joined));
  if (const Json shares = time_shares_json(timelines_of(analyses)); !shares.empty()) report.add("time_shares", shares);
  add_from_each("xids", add_xids_json);
  report.add("jobs", jobs_json(jobs_in(analyses, clock_error)));
  report.add("recordings", array_of(analyses, [](const Analysis& each) {
               return TimelineJson(*each.timeline).recording(each.truncated);
             }));
  report.finish();
}

std::string json_report(const std::vector<Analysis>& analyses, Duration clock_error) {
  std::string text;
  write_json_report(analyses, clock_error, [&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace tracegpu
