#include "incidents/endings/signal_chain.h"

#include <algorithm>
#include <csignal>

#include "timeline/signals.h"

#include "incidents/job/job.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

bool is_own(const Process& process, const Signal& signal) {
  return sender_of(signal) != nullptr && sender_of(signal)->pid == process.pid();
}

template <class Test>
const Signal* first_signal(const Process& process, Time time, Test test) {
  const auto found = std::ranges::find_if(process.signals, [&](const Signal& signal) {
    return signal.time <= time && time - signal.time < aftermath && !is_own(process, signal) && test(signal);
  });
  return found != process.signals.end() ? &*found : nullptr;
}

// What made `sender` send `sent`. A daemon reloads on SIGHUP and has timers of its own, so those count only at once.
const Signal* prompt_for(const Process& sender, const Signal& sent) {
  return first_signal(sender, sent.time, [&](const Signal& signal) {
    if (signal.fate == SignalFate::ignored || &signal == &sent) return false;
    const bool at_once = sent.time - signal.time < 2s;
    if (signal.number == SIGALRM) return sent.time - signal.time < 100ms && plays(sender, Role::timer);
    return signal.number == SIGTERM || signal.number == SIGKILL || signal.number == SIGINT ||
           (asks_to_stop(signal.number) && (at_once || sent.number == SIGKILL));
  });
}

std::optional<SignalStep> step_before(const Timeline& timeline, const SignalStep& step) {
  const Signal& sent = *step.signal;
  const Actor* actor = sent.context_exiting && sent.context ? &*sent.context : sender_of(sent);
  if (actor == nullptr || actor->pid == step.receiver->pid()) return std::nullopt;
  // A script does its killing through programs that it starts for the purpose.
  for (const Process* sender = timeline.process(actor->pid, sent.time); sender != nullptr;
       sender = sent.time - sender->key.started < 1s && plays(*sender, Role::killer) ? timeline.parent_of(*sender)
                                                                                     : nullptr) {
    if (const Signal* prompt = prompt_for(*sender, sent)) return SignalStep{sender, prompt};
  }
  const Signal* warning = first_signal(*step.receiver, sent.time, [&](const Signal& signal) {
    return signal.number == SIGTERM && sender_of(signal) != nullptr && sender_of(signal)->name == actor->name;
  });
  if (sent.number != SIGKILL || warning == nullptr) return std::nullopt;
  return SignalStep{step.receiver, warning};
}

}  // namespace

std::vector<SignalStep> trace_back(const Timeline& timeline, const Process& receiver, const Signal& signal) {
  constexpr std::size_t longest = 16;
  std::vector<SignalStep> steps{{&receiver, &signal}};
  while (steps.size() < longest) {
    const auto earlier = step_before(timeline, steps.back());
    if (!earlier || std::ranges::count(steps, earlier->signal, &SignalStep::signal) > 0) break;
    steps.push_back(*earlier);
  }
  return steps;
}

const Signal* handled_request_to_stop(const Process& process, Time time) {
  return first_signal(process, time, [](const Signal& signal) {
    return signal.fate == SignalFate::handled && signal.number != SIGINT &&
           (asks_to_stop(signal.number) || signal.number == SIGXCPU);
  });
}

bool was_interrupted(const Process& process, Time time) {
  return std::ranges::any_of(process.signals, [&](const Signal& signal) {
    return signal.number == SIGINT && signal.fate != SignalFate::ignored && signal.time <= time &&
           time - signal.time < aftermath;
  });
}

}  // namespace tracegpu
