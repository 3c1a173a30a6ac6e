#include "incidents/time/samples.h"

#include <algorithm>

#include "incidents/waits/frames.h"
#include "incidents/waits/graph.h"

namespace tracegpu {
namespace {

Use use_of(const Waiter& waiter) {
  const Activity activity = waiter.doing.activity;
  const PythonState python = waiter.stack->python.value_or(PythonState{});
  if (waiter.stack->frames.empty()) return Use::unknown;
  if (waiter.awaits_ranks()) return waiter.collective ? Use::ranks : Use::gpu;
  if (activity == Activity::runs) return python.collecting && python.holds_gil ? Use::collector : Use::runs;
  if (activity == Activity::gil) return Use::gil;
  if (activity == Activity::page)
    return waiter.thread->snapshot.state == "uninterruptible" ? Use::paging : Use::unknown;
  if (in_call(*waiter.stack, Role::loader_wait) != nullptr) return Use::loader;
  if (activity == Activity::path || (activity == Activity::file && waiter.doing.file->kind == OpenKind::file) ||
      (waiter.obstacle == Obstacle::kernel && waiter.thread->mount))
    return Use::storage;
  if (activity == Activity::tcp) return Use::peer;
  return waiter.wait().kind == WaitKind::sleep ? Use::sleeps : Use::threads;
}

bool leads_on(Use use) { return use == Use::gil || use == Use::loader || use == Use::threads; }

// The threads of a host as one round of samples found them.
class RoundGraph {
 public:
  using Members = std::vector<std::pair<const Process*, const Round*>>;

  RoundGraph(const Timeline& timeline, const Members& members) : looks_(looks_of(members)), graph_(timeline, looks_) {}

  std::optional<UseSample> sample_of(const Process& process, std::size_t turn) const {
    const std::optional<std::size_t> main = graph_.main_of(process);
    if (!main) return std::nullopt;
    const Waiter& waiter = graph_.waiters[*main];
    UseSample sample{wall_time(waiter.timeline->header(), waiter.look->time), spot_of(*main)};
    std::size_t end = *main;
    for (int steps = 0; steps < 3 && leads_on(spot_of(end).use); steps++) {
      const std::vector<std::size_t> awaited = awaited_by(end);
      if (awaited.empty()) break;
      // Of several workers, each gets its turn.
      end = awaited[turn % awaited.size()];
    }
    if (end != *main) sample.end = spot_of(end);
    // The backward pass has a thread of its own.
    if (sample.own.use == Use::threads && sample.end.process == &process && graph_.waiters[end].awaits_ranks())
      sample.own.use = std::exchange(sample.end, {}).use;
    return sample;
  }

 private:
  std::vector<std::pair<const Process*, Look>> looks_of(const Members& members) {
    std::vector<std::pair<const Process*, Look>> looks;
    for (const auto& [process, round] : members) {
      Look& look = looks.emplace_back(process, Look{.time = round->time}).second;
      for (const std::uint32_t place : round->states) {
        if (place >= process->profile->states.size()) break;
        const SampledState& state = process->profile->states[place];
        states_[{process, state.thread.tid}] = &state;
        look.threads.push_back(state.thread);
        look.files.insert(look.files.end(), state.files.begin(), state.files.end());
      }
    }
    return looks;
  }

  Spot spot_of(std::size_t i) const {
    const Waiter& waiter = graph_.waiters[i];
    return {use_of(waiter), waiter.process, states_.at({waiter.process, waiter.thread->tid}), own_frame_of(waiter),
            waiter.stack};
  }

  // Those that it may be waiting for, less any that is only waiting for work itself.
  std::vector<std::size_t> awaited_by(std::size_t i) const {
    const Waiter& waiter = graph_.waiters[i];
    if (waiter.next) return {*waiter.next};
    const bool is_for_workers =
        use_of(waiter) == Use::loader || in_call(*waiter.stack, Role::multiprocessing) != nullptr;
    std::vector<std::size_t> awaited = is_for_workers ? graph_.children_of(waiter) : waiter.on;
    std::erase_if(awaited, [&](std::size_t other) {
      const Waiter& each = graph_.waiters[other];
      return other == i || (use_of(each) == Use::threads && (!is_for_workers || users_frames(*each.stack).empty())) ||
             runs(*each.stack, Role::helper_start);
    });
    return awaited;
  }

  std::map<std::pair<const Process*, Tid>, const SampledState*> states_;
  const std::vector<std::pair<const Process*, Look>> looks_;
  const WaitGraph graph_;
};

}  // namespace

std::map<const Process*, std::vector<UseSample>> samples_in(const Timeline& timeline) {
  std::map<Time, RoundGraph::Members> rounds;
  for (const auto& [key, process] : timeline.processes()) {
    for (const Round& round : process.profile ? std::span(process.profile->rounds) : std::span<const Round>())
      rounds[round.time].emplace_back(&process, &round);
  }
  std::map<const Process*, std::vector<UseSample>> samples;
  for (const auto& [time, members] : rounds) {
    const RoundGraph graph(timeline, members);
    for (const auto& [process, round] : members) {
      if (const auto sample = graph.sample_of(*process, samples[process].size() / 4))
        samples[process].push_back(*sample);
    }
  }
  return samples;
}

}  // namespace tracegpu
