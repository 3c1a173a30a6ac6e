#include "diagnose/outside_evidence.h"

#include <fmt/format.h>

#include "diagnose/abort_evidence.h"
#include "diagnose/exception_evidence.h"
#include "incidents/endings/complaint.h"
#include "phrases/threads.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

std::string sentence_on(const Case& it, const OutsideCall& call, bool with_mount) {
  const bool names_mount = with_mount && call.mount && call.mount->point != "/" && !is_routine_error(call.error);
  return fmt::format("Its {}{}, {}.{}", describe(call), at_line(call), it.ago(call.time),
                     names_mount ? " That is on " + describe(*call.mount) + "." : "");
}

// A handler that raises leaves no trace of the signal in its traceback.
std::optional<std::string> sentence_on_timer(const Case& it) {
  const auto is_timers = [&](const Signal& signal) {
    const bool by_timer = signal.code == SI_TIMER || (signal.number == SIGALRM && sender_of(signal) == nullptr);
    return by_timer && signal.time <= it.incident.time &&
           (&signal == it.incident.sent() || (it.incident.is<Exception>() && it.incident.time - signal.time < 100ms));
  };
  const auto signal = std::ranges::find_if(it.process.signals, is_timers);
  if (signal == it.process.signals.end()) return std::nullopt;
  const auto armed = std::find_if(it.process.calls.rbegin(), it.process.calls.rend(), [&](const OutsideCall& call) {
    return call.act == Act::armed_timer && call.time < signal->time &&
           (call.name == "timer_settime") == (signal->code == SI_TIMER);
  });
  if (armed == it.process.calls.rend()) return std::nullopt;
  return fmt::format("{} came from a timer that its thread {} had armed with {}{}, {}.",
                     &*signal == it.incident.sent()
                         ? "That signal"
                         : "It had just handled a " + signal_name(signal->number) + ", which",
                     armed->tid, armed->name, at_line(*armed), it.ago(armed->time));
}

}  // namespace

bool failed_with(const Case& it, std::initializer_list<int> errors) {
  return it.failed_call != nullptr && std::ranges::count(errors, it.failed_call->error) > 0;
}

bool read_bad_data(const Case& it) {
  return is_known_as(Role::bad_data, words_of(it.incident)) && complaint_of(it.incident) == Complaint::none;
}

std::vector<PlacedCall> calls_on_files(const Case& it, const std::function<bool(const OutsideCall&)>& is_wanted) {
  std::vector<PlacedCall> calls = calls_on_all_hosts(it.timeline, it.incident, is_wanted);
  std::erase_if(calls, [&](const PlacedCall& each) {
    const auto& mount = each.call->mount;
    return each.timeline->header().host != it.timeline.header().host &&
           !(mount && is_known_as(Role::shared, mount->type));
  });
  return calls;
}

Evidence evidence_of(const Case& it, const PlacedCall& placed, std::string_view did) {
  const Process& actor = *placed.process;
  const bool names_command =
      placed.call->line.frames.empty() && &actor != &it.process && !actor.program.arguments.empty();
  const std::string command = shortened(fmt::format("{}", fmt::join(actor.program.arguments, " ")), 120);
  std::string sentence =
      fmt::format("{} {}{}, {}.{}", capitalized(name_of(placed, it.timeline, it.incident)), did, at_line(*placed.call),
                  it.ago(placed.time), names_command ? " Its command was: " + command : "");
  if (placed.timeline != &it.timeline) return sentence;
  return {{actor.pid(), placed.call->tid, placed.time}, std::move(sentence)};
}

Finding outside_finding(const Case& it, Finding finding) {
  if (const OutsideCall* call = it.failed_call)
    finding.evidence.emplace_back(Citation{it.process.pid(), call->tid, call->time}, sentence_on(it, *call, false));
  if (const auto* raised = std::get_if<Exception>(&it.incident.what);
      raised != nullptr && !raised->traceback->frames.empty() &&
      (it.failed_call == nullptr || it.failed_call->line.frames.empty()))
    finding.evidence.emplace_back(fmt::format("It then raised in {}.", python_place(raised->traceback->frames)));
  finding.explains = {"python-exception", "failed-exit", "last-words"};
  if (it.known && (it.known->row->symptom || it.known->row->id == finding.id))
    finding.explains.push_back(it.known->row->id);
  return finding;
}

std::vector<std::string> outside_circumstances(const Case& it) {
  std::vector<std::string> sentences;
  const auto is_told = [&](const std::string& sentence) {
    const auto& findings = it.incident.findings;
    return !findings.empty() && std::ranges::count(findings[0].evidence, sentence, &Evidence::text) > 0;
  };
  std::vector<const OutsideCall*> calls = recent_failed_calls(it.incident);
  // Programs try several addresses and probe for ports all the time.
  std::erase_if(calls, [](const OutsideCall* call) { return is_routine_error(call->error) || call->path.empty(); });
  const OutsideCall* call = it.failed_call != nullptr || calls.empty() ? it.failed_call : calls.back();
  if (call != nullptr && !is_told(sentence_on(it, *call, false))) sentences.push_back(sentence_on(it, *call, true));
  if (const auto timer = sentence_on_timer(it)) sentences.push_back(*timer);
  for (const FabricPort& port : it.process.fabric.value_or(FabricState{}).ports) {
    if (!port.rises.empty() || (port.was_active == true && !port.is_active))
      sentences.push_back(capitalized(describe(port)) + ".");
  }
  return sentences;
}

}  // namespace tracegpu
