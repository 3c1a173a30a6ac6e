#include "render/text/event_line.h"

#include <fmt/format.h>

#include "base/text.h"
#include "render/text/incident/cuda.h"
#include "render/text/incident/descriptors.h"
#include "render/text/incident/xid.h"
#include "timeline/cuda/codes.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

std::string describe(const Signal& signal) {
  const Actor* sender = sender_of(signal);
  return fmt::format("sent {} by {}{}", signal_name(signal.number),
                     sender != nullptr ? fmt::format("{} (pid {})", sender->name, sender->pid) : "the kernel",
                     signal.fate == SignalFate::ignored ? " (ignored)" : "");
}

std::string describe(const SignalTaken& taken) {
  return fmt::format("took {} ({}){}: {}", signal_name(taken.number), signal_code_name(taken.number, taken.code),
                     taken.address ? " at " + hex(*taken.address) : "",
                     taken.fate == SignalFate::handled   ? "handler"
                     : taken.fate == SignalFate::ignored ? "ignored"
                                                         : "default action");
}

std::string describe(const Event& event) {
  const auto words = Overloaded{
      [](const Forked& e) { return fmt::format("{} {}", e.shares_memory ? "vforked" : "forked", e.child); },
      [](const ProcessFound& e) { return fmt::format("already running: {}", fmt::join(e.program.arguments, " ")); },
      [](const ThreadStarted& e) {
        return e.origin.older_than_trace ? "existing thread " + e.name
                                         : fmt::format("thread started by {}", e.origin.creator);
      },
      [](const Executed& e) { return fmt::format("executed {}", fmt::join(e.program.arguments, " ")); },
      [](const Renamed& e) { return "named " + e.name; },
      [](const ThreadExited&) { return std::string("thread exited"); },
      [&](const ProcessExited& e) {
        return fmt::format("{} ended: {}", e.name, describe_exit({event.time, e.wait_status}));
      },
      [](const Mapping& e) {
        const bool new_code = !e.older_than_trace && e.inode != 0 && e.protection.find('x') != std::string::npos;
        return new_code ? "loaded " + e.path : std::string();
      },
      [](const Signal& e) { return "was " + describe(e); },
      [](const SignalTaken& e) { return describe(e); },
      [](const DescriptorsSent& e) {
        return fmt::format("{} {}{}", e.error.empty() ? "passed" : "failed to pass", describe(e.end.files),
                           e.error.empty() ? "" : ": " + e.error);
      },
      [](const DescriptorsReceived& e) {
        return fmt::format("{} {} of {}: {}{}", e.peeked ? "peeked at" : "received", count_arrived(e.end),
                           e.end.files.size(), describe(e.end.files),
                           e.drop == Drop::none ? "" : fmt::format(" ({})", describe(e.drop)));
      },
      [](const OomKill&) { return std::string("chosen by the OOM killer"); },
      [](const Lost& e) { return fmt::format("lost {} so far ({})", count_of(e.total, "event"), e.source); },
      [](const CudaRecorder& e) {
        return fmt::format("CUDA recorder: {}; {}", e.name.empty() ? "none" : e.name, e.why);
      },
      [](const CudaCall& e) {
        return tracegpu::describe(e) + (e.failed() && !e.asks_for_text ? " = " + cuda_result_name(*e.result) : "");
      },
      [](const NcclRecorder& e) {
        return e.failure.empty() ? "NCCL is probed in " + e.library : "NCCL is not probed: " + e.failure;
      },
      [](const NcclCommunicator& e) {
        return e.calls.empty()
                   ? ""
                   : fmt::format("NCCL's last call: #{} {}", e.calls.back().number, tracegpu::describe(e.calls.back()));
      },
      [](const GpuXid& e) { return tracegpu::describe(e); },
      [](const auto&) { return std::string(); },
  };
  return std::visit(words, event.what);
}

}  // namespace

void write_event(Page& page, const Event& event, Time trace_start) {
  const std::string words = describe(event);
  if (words.empty()) return;
  const std::string who =
      event.tid == leader_of(event.pid) ? fmt::format("{}", event.pid) : fmt::format("{}/{}", event.pid, event.tid);
  page.line(
      fmt::format("{:10.6f}  {:<15} {}", std::chrono::duration<double>(event.time - trace_start).count(), who, words),
      Style::quiet);
}

}  // namespace tracegpu
