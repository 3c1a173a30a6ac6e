#include "incidents/kinds/kill.h"

#include <sys/wait.h>

#include <csignal>

#include "incidents/endings/signal_chain.h"
#include "incidents/incident.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A handler often cleans up and then raises its signal again. It is the first one that ended the process.
const Signal* fatal_sending(const Process& process, Time end) {
  const Signal* fatal = nullptr;
  for (const Signal& signal : process.signals) {
    const bool took_effect = signal.fate == SignalFate::queued || signal.fate == SignalFate::defaulted;
    if (signal.number == process.fatal_signal() && took_effect && (fatal == nullptr || end - fatal->time > aftermath))
      fatal = &signal;
  }
  const bool is_own = fatal != nullptr && sender_of(*fatal) != nullptr && sender_of(*fatal)->pid == process.pid();
  const Signal* request = is_own ? handled_request_to_stop(process, fatal->time) : nullptr;
  return request != nullptr && request->number == fatal->number ? request : fatal;
}

// A server reloads on SIGHUP, and a job can fail by itself while it shuts down, so timing alone is not enough.
const Signal* request_that_it_obeyed(const Process& process, Time end) {
  const auto ending = python_ending_of(process, end);
  const Time failed = ending ? ending->seen->time : end;
  const Signal* request = handled_request_to_stop(process, failed);
  if (request == nullptr) return nullptr;
  const int status = WEXITSTATUS(process.exit.value_or(Exit{}).wait_status.value_or(0));
  const bool raised = ending && !ending->chain.empty();
  const std::string said = raised ? describe(ending->chain[0]) : "";
  const bool says_so = status == 128 + request->number || is_known_as(Role::signal_word, said) ||
                       said.find(signal_name(request->number)) != std::string::npos;
  return says_so || failed - request->time < 2s || (!raised && request->number == SIGTERM) ? request : nullptr;
}

}  // namespace

bool Kill::Trigger::is_set_off_by(const Event& event) {
  const auto* exited = std::get_if<ProcessExited>(&event.what);
  return exited != nullptr && signal_in(*exited) == SIGKILL;
}

bool Kill::may_be_in(const Process& process) {
  return process.fatal_signal() == SIGKILL || (process.fatal_signal() != 0 && process.limits);
}

void Kill::find(const Timeline& /*timeline*/, const Process& process, std::vector<Incident>& found) {
  if (!process.exit || !ended_badly(process) || ends_in_crash(found)) return;
  const Time end = process.exit->time;
  const int number = process.fatal_signal();
  if (number == SIGINT) return;
  Kill kill{{.number = number}};
  if (number == SIGKILL) {
    kill.sent = find_sending(process, SIGKILL, end, nullptr);
  } else {
    kill.sent = number != 0 ? fatal_sending(process, end) : request_that_it_obeyed(process, end);
    kill.handled = number == 0;
  }
  if (const auto ending = kill.handled ? python_ending_of(process, end) : std::nullopt;
      ending && !ending->chain.empty())
    kill.raised = {ending->seen->time, ending->chain.data()};
  Time time = time_of_death(process);
  if (kill.sent != nullptr) {
    time = std::min(time, kill.sent->time);
    kill.number = kill.sent->number;
    kill.code = kill.sent->code;
  }
  if (kill.number != 0) found.push_back({.time = time, .process = &process, .what = kill});
}

std::vector<ThreadView> Kill::threads(const Timeline& timeline, const Incident& incident) {
  std::vector<ThreadView> views;
  // A process that obeys is captured only as it calls exit, which says nothing of where the signal found it.
  if (std::get<Kill>(incident.what).handled) return views;
  for (const Thread* thread : incident.process->threads_at(incident.time)) {
    views.push_back(view_dying_thread(timeline, *thread, incident.time));
    // A thread runs none of its own code after a signal that it does not handle, so it has not moved.
    if (incident.sent() == nullptr || incident.sent()->fate != SignalFate::handled) views.back().stack_delay.reset();
  }
  return views;
}

}  // namespace tracegpu
