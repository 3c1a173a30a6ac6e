#include "capture/spawned_ranks.h"

#include "timeline/python/frame.h"
#include "timeline/raw_stack.h"

namespace tracegpu {
namespace {

// A rank's own children are forked under the same frames, but with the user's code inside those.
bool is_spawn_of_a_rank(const Forked& forked) {
  const RawStack* raw = forked.origin.stack.raw.get();
  if (raw == nullptr || !raw->python) return false;
  for (const RawPythonFrame& each : raw->python->frames) {
    if (each.is_shim) continue;
    const Frame frame = decode_python_frame(raw->python->minor, each);
    if (frame.is(Role::spawns_ranks)) return true;
    if (!frame.is(Role::multiprocessing) || frame.is(Role::helper_start)) break;
  }
  return false;
}

}  // namespace

// A second call of spawn starts again from 0, once the ranks of the first have ended.
int SpawnedRanks::next_rank_of(Pid parent) {
  int next = 0;
  for (const auto& [pid, each] : spawned_) {
    if (each.parent == parent) next = std::max(next, each.rank + 1);
  }
  return next;
}

std::optional<Event> SpawnedRanks::observe(const Event& event) {
  const auto note = [&](const Program& program) {
    if (program.placing.world_size > 1 || program.rank > 0) of_larger_jobs_.insert(event.pid);
  };
  Pid pid = event.pid;
  if (const auto* forked = std::get_if<Forked>(&event.what)) {
    if (of_larger_jobs_.contains(event.pid) || !is_spawn_of_a_rank(*forked)) return std::nullopt;
    pid = forked->child;
    spawned_[pid] = {event.pid, next_rank_of(event.pid)};
  } else if (const auto* executed = std::get_if<Executed>(&event.what)) {
    note(executed->program);
  } else {
    if (const auto* found = std::get_if<ProcessFound>(&event.what)) note(found->program);
    if (std::holds_alternative<ProcessExited>(event.what)) {
      spawned_.erase(pid);
      of_larger_jobs_.erase(pid);
    }
    return std::nullopt;
  }
  const auto spawned = spawned_.find(pid);
  if (spawned == spawned_.end()) return std::nullopt;
  return Event{event.time, pid, leader_of(pid), RankSet{spawned->second.rank}};
}

}  // namespace tracegpu
