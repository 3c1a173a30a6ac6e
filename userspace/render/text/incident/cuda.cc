#include "render/text/incident/cuda.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "incidents/fault_site.h"
#include "render/text/incident/collectives.h"
#include "render/text/incident/xid.h"
#include "render/text/stacks/folding.h"
#include "render/text/stacks/stack.h"
#include "render/text/stacks/threads.h"
#include "timeline/cuda/codes.h"
#include "timeline/cuda/kernel_name.h"
#include "timeline/cuda/suspects.h"
#include "timeline/cuda/view.h"

namespace tracegpu {
namespace {

using Calls = std::vector<const CudaCall*>;

std::string on_device(std::optional<int> device) { return device ? fmt::format(" on device {}", *device) : ""; }

std::string name_of(const CudaObject& object) {
  if (object.kind == CudaKind::stream) return stream_name(object.handle) + on_device(object.device);
  const std::string size = object.size > 0 ? fmt::format(" ({})", format_size(object.size)) : "";
  return fmt::format("{}{} {}{}{}",
                     object.primary    ? "primary "
                     : object.imported ? "imported "
                                       : "",
                     cuda_kind_name(object.kind), hex(object.handle), size, on_device(object.device));
}

class CudaWriter {
 public:
  CudaWriter(Page& page, const Timeline& timeline, const Process& process, Time time)
      : page_(page), timeline_(timeline), process_(process), cuda_(process.cuda), time_(time) {}

  void write_recorder() {
    const CudaRecorder& recorder = cuda_.recorder;
    const std::string how = recorder.name.empty()      ? "was not recorded"
                            : recorder.name == "cupti" ? "through CUPTI"
                                                       : "through uprobes";
    const bool has_only_nccl = recorder.why.empty() && !cuda_.nccl.communicators.empty();
    page_.paragraph("", has_only_nccl ? "NCCL through uprobes" : fmt::format("CUDA {}: {}", how, recorder.why),
                    Style::heading);
    for (const std::string& gap : recorder.gaps) page_.paragraph("  ", "Gap: " + gap + ".", Style::quiet);
    std::vector<std::string> dropped;
    for (const CudaDroppedCount& each : counts_of(cuda_.dropped)) {
      if (each.count > 0) dropped.push_back(count_of(each.count, each.noun));
    }
    if (!dropped.empty())
      page_.paragraph("  ", fmt::format("Not kept, for lack of room: {}.", fmt::join(dropped, ", ")), Style::quiet);
  }

  void write_facts(std::optional<Address> fault_address) {
    if (const auto& inherited = cuda_.inherited) {
      std::string text = fmt::format("Process {} had initialized CUDA before the fork", inherited->from);
      if (inherited->initialized) text += ": " + describe_act(*inherited->initialized);
      if (inherited->result.value_or(0) != 0) text += ", which returned " + cuda_result_name(*inherited->result);
      page_.paragraph("  ", text + ".");
    }
    if (const CudaObject* memory = fault_address ? cuda_memory_at(cuda_, *fault_address, time_) : nullptr) {
      page_.paragraph("  ", fmt::format("The fault address is {} bytes into {}.", *fault_address - memory->handle,
                                        describe_object(*memory)));
    }
    std::size_t shown = 0;
    for (const CudaStaleUse& use : cuda_.stale_uses) {
      if (use.call.began > time_ || shown++ >= most(2)) continue;
      page_.paragraph(
          "  ", fmt::format("Thread {} called {} with {}.", use.call.tid, use.call.name, describe_object(use.object)));
    }
    write_xids(page_, timeline_, process_, time_);
  }

  void write_threads(const std::vector<ThreadView>& threads) {
    std::vector<std::pair<const ThreadView*, CudaThreadView>> views;
    for (const ThreadView& thread : threads) {
      const Stack* stack = thread.stack_delay ? nullptr : thread.stack;
      CudaThreadView view = view_cuda_thread(process_, thread.thread->tid, time_, stack);
      if (!view.recent.empty()) views.emplace_back(&thread, std::move(view));
    }
    std::stable_partition(views.begin(), views.end(),
                          [](const auto& v) { return v.first->crashed || v.second.in_flight; });
    for (const auto& [thread, view] : std::span(views).first(std::min(views.size(), most(4)))) {
      const std::string context =
          view.context == Address{} ? "no known context" : "context " + hex(view.context) + on_device(view.device);
      page_.line(fmt::format("  Thread {} {}: {}{}", thread->thread->tid, thread->thread->name,
                             view.in_flight != nullptr ? "inside " + view.in_flight->name + ", " : "", context));
      const std::vector<Line> lines = fold(view.recent, view.in_flight, false);
      const std::size_t shown = std::min(lines.size(), most(thread->crashed || views.size() == 1 ? 6 : 3));
      for (const Line& line : std::span(lines).last(shown)) write(line);
    }
    if (views.size() > most(4))
      page_.line(fmt::format("  ... and {} that called CUDA", count_of(views.size() - 4, "more thread")), Style::quiet);
  }

  void write_backlog() {
    const CudaStreamBacklog* stream = oldest_unfinished_launch(process_, time_);
    if (stream == nullptr) return;
    const bool is_cut = stream->finished_before < cuda_.backlog->since;
    page_.paragraph("  ",
                    fmt::format("The oldest launch {}not known to have finished is {}, by thread {} {} earlier, the "
                                "first of {} on that stream.",
                                is_cut ? "on record that is " : "", describe(*stream->oldest), stream->oldest->tid,
                                format_duration(time_ - stream->oldest->began), stream->launches));
  }

  void write_suspects(const CudaSuspects& suspects) {
    page_.line(suspects.culprit != nullptr ? "The launch that failed, under CUDA_LAUNCH_BLOCKING=1"
                                           : "Queued and not known to have finished, newest first: " +
                                                 count_of(suspects.unfinished.size(), "call"),
               Style::heading);
    std::vector<Line> lines = fold(suspects.unfinished, nullptr, true);
    std::size_t hidden = suspects.unfinished.size();
    for (std::size_t shown = 0; !lines.empty() && shown < most(10); shown++, lines.pop_back()) {
      write(lines.back());
      hidden -= lines.back().times;
    }
    if (hidden > 0)
      page_.line(fmt::format("    ... and {}, which --all shows", count_of(hidden, "older call")), Style::quiet);
    if (suspects.may_be_cut)
      page_.line("    The list is cut: calls before these are no longer on record.", Style::quiet);
  }

  void write_objects() {
    std::map<CudaKind, std::pair<std::size_t, std::uint64_t>> totals;
    std::vector<const CudaObject*> listed, gone;
    const auto consider = [&](const CudaObject& object) {
      if (object.kind == CudaKind::module || object.kind == CudaKind::event) return;
      if (!is_live_at(object, time_)) {
        if (object.destroyed && object.destroyed->time <= time_ && !is_default_stream(object)) gone.push_back(&object);
        return;
      }
      totals[object.kind].first += is_default_stream(object) ? 0 : 1;
      totals[object.kind].second += object.size;
      if (page_.shows_all() || object.users.size() > 1 || object.kind == CudaKind::context) listed.push_back(&object);
    };
    for (const auto& [key, object] : cuda_.live) consider(object);
    std::ranges::for_each(cuda_.destroyed, consider);

    std::vector<std::string> counts;
    for (const auto& [kind, total] : totals) {
      if (total.first == 0) continue;
      counts.push_back(kind < CudaKind::device_memory
                           ? count_of(total.first, cuda_kind_name(kind))
                           : fmt::format("{} of {} in {}", format_size(total.second), cuda_kind_name(kind),
                                         count_of(total.first, "allocation")));
    }
    if (!counts.empty()) page_.paragraph("  ", fmt::format("Live: {}", fmt::join(counts, ", ")));
    for (const CudaObject* object : std::span(listed).first(std::min(listed.size(), most(3))))
      page_.paragraph("    ", describe_object(*object));
    if (!gone.empty()) page_.line("  Destroyed lately:");
    for (const CudaObject* object : std::span(gone).last(std::min(gone.size(), most(2))))
      page_.paragraph("    ", describe_object(*object));
  }

 private:
  // A run of the same call, at the time of its last.
  struct Line {
    Time time;
    std::string text;
    std::size_t times = 1;
  };

  std::size_t most(std::size_t usual) const { return page_.shows_all() ? SIZE_MAX : usual; }

  static std::vector<Line> fold(const Calls& calls, const CudaCall* in_flight, bool with_tid) {
    std::vector<Line> folded;
    for (const CudaCall* call : calls) {
      std::string text = (with_tid ? fmt::format("{}  ", call->tid) : "") + describe(*call);
      if (call == in_flight) {
        text += ", in flight";
      } else if (call->failed() && !call->asks_for_text) {
        text += " = " + cuda_result_name(*call->result);
      }
      if (folded.empty() || folded.back().text != text) {
        folded.push_back({call->began, std::move(text)});
      } else {
        folded.back() = {call->began, std::move(text), folded.back().times + 1};
      }
    }
    return folded;
  }

  void write(const Line& line) {
    page_.line(fmt::format("    {:>9}  {}{}", "-" + format_duration(time_ - line.time), line.text,
                           line.times > 1 ? fmt::format(", {} times", line.times) : ""));
  }

  std::string describe_act(const CudaAct& act) const {
    if (act.call.empty()) return "a call that was not seen";
    const std::string where = act.pid != process_.pid() ? fmt::format(" of process {}", act.pid) : "";
    return fmt::format("{} in thread {}{} {} earlier{}", act.call, act.tid, where, format_duration(time_ - act.time),
                       from_site(timeline_, act.stack));
  }

  std::string describe_object(const CudaObject& object) const {
    std::string text = name_of(object);
    if (object.older_than_trace) text += ", older than the trace";
    if (object.made) text += ", made by " + describe_act(*object.made);
    if (object.destroyed && object.destroyed->time <= time_)
      text += ", destroyed by " + describe_act(*object.destroyed);
    if (object.users.size() > 1) {
      std::vector<int> tids;
      for (const CudaUser& user : object.users) tids.push_back(number(user.tid));
      text += fmt::format(", used by threads {}", fmt::join(tids, " "));
    }
    return text;
  }

  Page& page_;
  const Timeline& timeline_;
  const Process& process_;
  const CudaState& cuda_;
  Time time_;
};

}  // namespace

std::string stream_name(Address stream) {
  if (stream > per_thread_stream) return "stream " + hex(stream);
  return stream == per_thread_stream ? "the thread's default stream" : "the default stream";
}

std::string describe(const CudaCall& call) {
  std::vector<std::string> parts;
  if (!call.kernel.empty()) {
    parts.push_back(kernel_name(call.kernel));
  } else if (call.object != Address{}) {
    parts.push_back(fmt::format("{} {}", call.kind == CudaKind::mapped_memory ? "handle" : cuda_kind_name(call.kind),
                                hex(call.object)));
  }
  if (call.address != Address{}) parts.push_back((call.verb == CudaVerb::copy ? "to " : "") + hex(call.address));
  if (call.verb == CudaVerb::copy && call.source != Address{}) parts.push_back("from " + hex(call.source));
  if (call.size > 0) parts.push_back(format_size(call.size));
  if (call.device) parts.push_back(fmt::format("device {}", *call.device));
  if (call.descriptor) parts.push_back(fmt::format("descriptor {}", *call.descriptor));
  if (call.stream) parts.push_back(stream_name(*call.stream));
  if (call.asks_for_text) parts.push_back(cuda_result_name(call.result.value_or(0)));
  if (call.captured) parts.emplace_back("captured");
  return fmt::format("{}({})", call.name, fmt::join(parts, ", "));
}

void write_cuda_error(Page& page, const IncidentView& view) {
  const Timeline& timeline = view.timeline;
  const Incident& incident = view.incident;
  const CudaStickyError& error = *incident.sticky_error();
  const int result = error.call.result.value_or(0);
  const std::string context = error.call.context == Address{} ? "Its context" : "Context " + hex(error.call.context);
  const CudaSuspects suspects = find_suspects(incident.process->cuda, error);
  const std::string what = error.call.asks_for_text
                               ? fmt::format("thread {} asked {} for the text of", error.call.tid, error.call.name)
                               : fmt::format("{} in thread {} returned", describe(error.call), error.call.tid);
  page.paragraph("", fmt::format("Error: {} {} ({}): {}.", what, cuda_result_name(result), result,
                                 meaning_of_sticky_error(result)));
  page.paragraph("  ", fmt::format("{}{} can no longer be used.", context, on_device(error.device)));
  if (const Stack* stack = std::get<CudaError>(incident.what).stack(timeline, incident))
    write_stack(page, page.shows_all() ? *stack : from_the_cuda_call(*stack), 12);
  if (suspects.unfinished.empty()) return;
  page.gap();
  CudaWriter(page, timeline, *incident.process, incident.time).write_suspects(suspects);
}

void write_cuda(Page& page, const Timeline& timeline, const Process& process, const std::vector<ThreadView>& threads,
                Time time, std::optional<Address> fault_address) {
  if (!process.cuda.used()) return;
  CudaWriter writer(page, timeline, process, time);
  page.gap();
  writer.write_recorder();
  writer.write_facts(fault_address);
  writer.write_threads(threads);
  writer.write_backlog();
  write_communicators(page, timeline, process, time);
  writer.write_objects();
}

}  // namespace tracegpu
