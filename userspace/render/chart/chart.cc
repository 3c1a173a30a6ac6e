#include "render/chart/chart.h"

#include <fmt/format.h>

#include <utility>

#include "base/text.h"
#include "render/chart/incidents.h"
#include "render/chart/waits.h"
#include "render/text/incident/cuda.h"
#include "render/text/incident/descriptors.h"
#include "render/text/incident/xid.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

enum class ArrowKind { act, transfer };

template <class... Kinds>
bool is_one_of(const Event& event) {
  return (std::holds_alternative<Kinds>(event.what) || ...);
}

std::vector<Detail> details_of(const TransferEnd& end) {
  std::vector<std::string> files;
  for (const PassedFile& file : end.files) {
    files.push_back(fmt::format("{}: {}", file.number ? fmt::format("fd {}", *file.number) : "lost",
                                file.name.empty() ? file.kind : file.name));
  }
  return {{"files", std::move(files)}, {"channel", end.channel}};
}

}  // namespace

void Chart::add(const Event& event) {
  // Stacks are dated by when they were unwound, and are saved ahead of the events.
  if (is_one_of<StackUnwound>(event)) return timeline_.apply(event);
  if (in_checkpoint_ && !is_one_of<Lost, GpuXid, ProcessKnown>(event)) {
    in_checkpoint_ = false;
    let_go_of_ended();
  }
  const auto* call = std::get_if<CudaCall>(&event.what);
  const Process* caller = call != nullptr ? lanes_.living(event.pid) : nullptr;
  const std::int64_t memory_before = caller != nullptr ? CudaChart::memory_under(*caller, *call) : 0;
  const auto news = [&](const auto& what) {
    if constexpr (requires { draw_news(event, what); }) draw_news(event, what);
  };
  std::visit(news, event.what);

  timeline_.apply(event);
  if (!first_time_) first_time_ = event.time;
  last_time_ = std::max(last_time_, event.time);

  const Process* process = lanes_.living(event.pid);
  if (process != nullptr && !is_one_of<ThreadStarted>(event)) lanes_.follow(*process, event.tid, event.time);
  const auto rest = [&](const auto& what) {
    if constexpr (requires { draw(event, what); }) {
      draw(event, what);
    } else if constexpr (requires { draw(event, *process, what); }) {
      if (process != nullptr) draw(event, *process, what);
    }
  };
  std::visit(rest, event.what);
  if (call != nullptr && process != nullptr) cuda_.add_call(*process, *call, event.time, memory_before);
}

bool Chart::let_go_of_ended() {
  if (in_checkpoint_) return false;
  cuda_.end_processes(timeline_, false);
  lanes_.close_ended();
  return true;
}

void Chart::finish(const std::vector<Incident>& incidents, const std::string& damage, const Joined& joined) {
  cuda_.end_processes(timeline_, true);
  std::vector<const Hang*> hangs;
  Time start = std::max(first_time_.value_or(Time{}), timeline_.header().started);
  for (const Incident& incident : incidents) {
    if (!incident.is<Hang>()) continue;
    hangs.push_back(&std::get<Hang>(incident.what));
    start = std::min(start, incident.time);
  }
  if (joined.shared_hang != nullptr) {
    hangs.push_back(joined.shared_hang);
    for (const Waiter& waiter : joined.shared_hang->graph->threads_on(timeline_))
      start = std::min(start, waiter.look->time - joined.shared_hang->standstill());
  }
  // Perfetto nests spans that begin together in the order in which they come, so lives go before waits.
  lanes_.finish(incidents, start);
  draw_waits(lanes_, timeline_, hangs, start);
  draw_samples(lanes_, timeline_);
  const WallTime since = lanes_.when(start);
  for (std::size_t i = 0; i < incidents.size(); i++) {
    const std::string anchor = incident_anchor(lanes_.recording(), i);
    if (const auto repeat = joined.repeats.find(&incidents[i]); repeat != joined.repeats.end()) {
      draw_repeat(lanes_, incidents[i], *repeat->second, anchor);
    } else {
      draw_incident(lanes_, {timeline_, incidents[i]}, anchor, since);
    }
  }
  if (!damage.empty())
    lanes_.draw({lanes_.overview(gaps_lane), "gap", "The recording " + damage, lanes_.when(last_time_)});
}

std::optional<Mark> Chart::mark_on(Pid pid, Tid tid, Time time, std::string_view category, std::string name) {
  const Process* process = lanes_.living(pid);
  if (process == nullptr) return std::nullopt;
  const auto thread = process->threads.find(tid);
  return Mark{thread != process->threads.end() ? lanes_.lane_of(*process, thread->second) : lanes_.lane_of(*process),
              category, std::move(name), lanes_.when(time)};
}

void Chart::draw_instant(const Event& event, std::string_view category, std::string name, std::vector<Detail> details) {
  if (auto mark = mark_on(event.pid, event.tid, event.time, category, std::move(name))) {
    mark->details = std::move(details);
    lanes_.draw(std::move(*mark));
  }
}

std::optional<ArrowId> Chart::draw_act(std::optional<Mark> mark) {
  if (!mark) return std::nullopt;
  const auto arrow = id_of<ArrowId>(ArrowKind::act, lanes_.recording(), arrows_++);
  mark->arrows = {arrow};
  lanes_.draw(std::move(*mark));
  return arrow;
}

void Chart::draw(const Event& event, const Forked& forked) {
  const auto child = timeline_.processes().find({forked.child, forked.origin.started});
  if (forked.child == event.pid || child == timeline_.processes().end()) return;
  auto mark = mark_on(event.pid, event.tid, event.time, "fork", forked.shares_memory ? "vfork" : "fork");
  if (mark) mark->details = {{"child", number(forked.child)}, {"threads in the parent", forked.parent_threads}};
  lanes_.follow(child->second, event.time, draw_act(std::move(mark)));
}

void Chart::draw(const Event& event, const Process& process, const ThreadStarted& started) {
  std::optional<Mark> mark;
  if (!started.origin.older_than_trace && started.origin.creator != Tid{})
    mark = mark_on(event.pid, started.origin.creator, event.time, "start", "start thread");
  if (mark) {
    mark->details = {{"new thread", number(event.tid)}};
    lanes_.follow(process, started.origin.creator, event.time);
  }
  lanes_.follow(process, event.tid, event.time, draw_act(std::move(mark)));
}

void Chart::draw(const Event& event, const Process& process, const Executed& executed) {
  cuda_.end_program(process);
  lanes_.follow(process, event.time);
  draw_instant(
      event, "exec", "exec " + executed.name,
      {{"path", executed.program.path}, {"command", fmt::format("{}", fmt::join(executed.program.arguments, " "))}});
}

void Chart::draw(const Event& event, const Process& process, const ThreadExited& /*exited*/) {
  cuda_.end_thread(process, event.tid);
}

void Chart::draw(const Event& event, const ProcessExited& exited) {
  const Process& process = *timeline_.process(event.pid, Time::max());
  cuda_.end_process(process);
  lanes_.follow(process, event.time);
  if (exited.wait_status.value_or(0) == 0) return;
  const std::string how = describe_exit({event.time, exited.wait_status});
  lanes_.draw(
      {lanes_.lane_of(process), "exit", process.fatal_signal() != 0 ? "died of " + how : how, lanes_.when(event.time)});
}

void Chart::draw(const Event& event, const ProcessKnown& known) {
  if (!known.process) return;
  const Process& process = timeline_.processes().at(known.process->key);
  lanes_.follow(process, event.time);
  if (!process.exit) cuda_.recount_memory(process, event.time);
}

void Chart::draw(const Event& event, const Process& process, const MemoryCleared& /*cleared*/) {
  cuda_.recount_memory(process, event.time);
}

void Chart::draw(const Event& event, const Signal& signal) {
  const std::string name = signal_name(signal.number);
  const Actor* sender = sender_of(signal);
  std::optional<ArrowId> arrow;
  if (sender != nullptr) {
    auto sending = mark_on(sender->pid, sender->tid, event.time, "signal", "send " + name);
    if (sending) sending->details = {{"to", number(event.pid)}};
    arrow = draw_act(std::move(sending));
  }
  auto mark = mark_on(event.pid, event.tid, event.time, "signal", "get " + name);
  if (!mark) return;
  mark->details = {{"from", sender != nullptr ? fmt::format("{} {}", sender->pid, sender->name) : "the kernel"},
                   {"code", signal_code_name(signal.number, signal.code)}};
  if (arrow) mark->arrows = {*arrow};
  lanes_.draw(std::move(*mark));
}

void Chart::draw(const Event& event, const SignalTaken& taken) {
  if (taken.fate != SignalFate::handled) return;
  std::vector<Detail> details{{"code", signal_code_name(taken.number, taken.code)}};
  if (taken.address) details.push_back({"address", hex(*taken.address)});
  draw_instant(event, "signal", "handle " + signal_name(taken.number), std::move(details));
}

void Chart::draw(const Event& event, const Process& process, const OomKill& /*kill*/) {
  lanes_.warn(*mark_on(event.pid, event.tid, event.time, "oom", "chosen by the OOM killer"), process);
}

void Chart::draw(const Event& event, const Process& process, const DescriptorsSent& sent) {
  // A send is dated by its return, and the receiver can be quicker than that.
  const auto& receipt = timeline_.transfer(sent.end.id)->receipt;
  const Time time = receipt ? std::min(event.time, receipt->time - Duration{1}) : event.time;
  const std::string what = count_of(sent.end.files.size(), "descriptor");
  auto mark = mark_on(event.pid, event.tid, time, "transfer", "send " + what);
  if (!mark) return;
  mark->details = details_of(sent.end);
  if (sent.error.empty()) {
    mark->arrows = {id_of<ArrowId>(ArrowKind::transfer, lanes_.recording(), sent.end.id)};
    return lanes_.draw(std::move(*mark));
  }
  mark->category = "fd-loss";
  mark->name = fmt::format("FAILED to send {}: {}", what, sent.error);
  lanes_.warn(*mark, process);
}

void Chart::draw(const Event& event, const DescriptorsReceived& received) {
  const auto& send = timeline_.transfer(received.end.id)->send;
  const std::size_t arrived = count_arrived(received.end);
  const std::size_t offered = received.end.files.size();
  const std::string what = count_of(offered, "descriptor");
  const bool lost = received.drop != Drop::none && !received.peeked;
  const std::string name = lost ? fmt::format("LOST {} of {}: {}", offered - arrived, what, describe(received.drop))
                                : (received.peeked ? "peek at " : "receive ") + what;
  const Time time = send ? std::max(event.time, send->time) : event.time;
  auto mark = mark_on(event.pid, event.tid, time, lost ? "fd-loss" : "transfer", name);
  // Whoever closed the socket need not be traced.
  if (!mark && lost) mark = {lanes_.overview("Warnings"), "fd-loss", name, lanes_.when(time)};
  if (!mark) return;
  mark->details = details_of(received.end);
  if (!received.peeked) mark->arrows = {id_of<ArrowId>(ArrowKind::transfer, lanes_.recording(), received.end.id)};
  const Process* receiver = lanes_.living(event.pid);
  if (receiver != nullptr) {
    const std::int64_t before = lanes_.counter(event.pid, Counter::received_descriptors);
    lanes_.set_counter(event.pid, Counter::received_descriptors, time, before + static_cast<std::int64_t>(arrived));
  }
  if (lost && receiver != nullptr) return lanes_.warn(*mark, *receiver);
  lanes_.draw(std::move(*mark));
}

void Chart::draw(const Event& event, const Process& process, const DescriptorTable& table) {
  lanes_.set_counter(process.pid(), Counter::open_descriptors, event.time, table.open);
}

void Chart::draw(const Event& event, const Process& process, const CudaRecorder& recorder) {
  cuda_.set_recorder(process, recorder, event.time);
}

void Chart::draw(const Event& event, const Process& process, const CudaThreadSeen& /*seen*/) {
  cuda_.add_log(process, event.tid);
}

void Chart::draw_news(const Event& event, const Lost& lost) {
  const auto known = timeline_.losses().find(lost.source);
  const std::uint64_t before = known == timeline_.losses().end() ? 0 : known->second;
  if (lost.total <= before) return;
  const std::string events = count_of(lost.total - before, "event");
  lanes_.draw({lanes_.overview(gaps_lane), "gap",
               lost.source == repeated_signals ? events + " of frequent signals left out"
                                               : fmt::format("LOST {} ({})", events, lost.source),
               lanes_.when(event.time)});
}

void Chart::draw_news(const Event& /*event*/, const GpuXid& xid) {
  const auto same = [&](const GpuXid& old) { return is_same_xid(old, xid) && old.count == xid.count; };
  if (std::ranges::any_of(timeline_.xids(), same)) return;
  lanes_.draw({.lane = lanes_.overview("Warnings"),
               .category = "xid",
               .name = xid_name(xid) + " on " + xid_device(xid),
               .begin = lanes_.when(std::max(xid.first, xid.last)),
               .details = {{"message", describe(xid)}}});
}

void Chart::draw_news(const Event& event, const Checkpoint& checkpoint) {
  in_checkpoint_ = true;
  Mark gap{lanes_.overview(gaps_lane), "gap",
           fmt::format("{} left the window before {} saved", count_of(checkpoint.skipped_events, "event"),
                       checkpoint.skipped_events == 1 ? "it was" : "they were"),
           lanes_.when(event.time)};
  // One that opens a recording may stand for weeks.
  if (first_time_ && last_time_ < event.time) gap.end = std::exchange(gap.begin, lanes_.when(last_time_));
  lanes_.draw(std::move(gap));
}

}  // namespace tracegpu
