#include "incidents/kinds/hang.h"

#include <algorithm>

#include "incidents/incident.h"
#include "incidents/waits/motion.h"

namespace tracegpu {

bool Hang::Trigger::is_set_off_by(const Event& event) {
  const auto* looked = std::get_if<Looked>(&event.what);
  return std::holds_alternative<MovedAgain>(event.what) ||
         (looked != nullptr && looked->look && looked->look->reason == LookReason::stall);
}

std::size_t Hang::origin() const {
  std::size_t last = chain.steps.size() - 1;
  while (chain.cycle_from && last > *chain.cycle_from && step(last).collective) last--;
  return chain.steps[last];
}

Duration Hang::standstill() const {
  Duration shortest = Duration::max();
  for (std::size_t i = 0; i < chain.steps.size(); i++) {
    // A step that wakes on a timer shows only as much as the looks span.
    const bool timed =
        step(i).motion == Motion::still && step(i).thread->readings.back().run_state != RunState::waits_with_timeout;
    if (timed) shortest = std::min(shortest, step(i).look->time - standing_since(step(i)));
  }
  const Look& look = *end().look;
  return std::max(shortest == Duration::max() ? Duration{} : shortest, look.time - look.still_since);
}

bool Hang::start_is_known() const {
  return std::ranges::any_of(chain.steps, [&](std::size_t i) { return is_start_known(graph->waiters[i]); });
}

std::vector<ThreadView> Hang::threads(const Timeline& /*timeline*/, const Incident& incident) const {
  std::vector<ThreadView> views = view_waiting_threads(*graph, *incident.process);
  std::stable_partition(views.begin(), views.end(), [&](const ThreadView& view) { return view.waiter == &end(); });
  return views;
}

std::vector<std::string> Hang::signature_parts() const {
  const Waiter& waiter = end();
  // A thread that waits for ranks may spin, yield or sleep from one sample to the next.
  const std::string call = waiter.awaits_ranks() ? std::string(waiter.operation())
                                                 : waiter.thread->snapshot.syscall.value_or(Syscall{}).name;
  return {chain.cycle_from ? "cycle" : "chain", call, waiter.awaits_ranks() ? "ranks" : ""};
}

Incident incident_of(Hang hang) {
  const Waiter& end = hang.end();
  const Thread* thread = end.process->thread(end.thread->tid, end.look->time);
  // A snapshot may come hours late, and the kernel knows since when each thread has slept.
  const Time stood = end.look->reason == LookReason::asked ? end.look->time - hang.standstill() : end.look->still_since;
  const Time began = std::max(stood, thread != nullptr ? thread->origin.started : end.process->key.started);
  return {began, end.process, thread, std::move(hang)};
}

}  // namespace tracegpu
