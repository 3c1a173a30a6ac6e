#include "incidents/waits/motion.h"

#include <algorithm>
#include <set>
#include <span>

#include "incidents/job/job.h"
#include "incidents/waits/frames.h"

namespace tracegpu {
namespace {

// The job may have come to its last stand only just before it failed.
std::span<const Reading> readings_that_count(const Waiter& waiter) {
  const std::span<const Reading> all = waiter.thread->readings;
  return waiter.look->reason == LookReason::ending && all.size() > 2 ? all.last(2) : all;
}

// A busy thread whose variables do not change may be deep in one long computation. These are the signs that it is not.
bool is_spinning(const Waiter& waiter, std::span<const Reading> readings) {
  const auto in_every_sample = [&](auto test) {
    return std::ranges::all_of(readings, [&](const Reading& reading) {
      const Stack* stack = waiter.timeline->stack(reading.stack);
      return reading.run_state != RunState::runs || (stack != nullptr && test(*stack));
    });
  };
  // MPI, NCCL and CUDA wait by spinning. Other collectives sleep, so a thread that is busy in one is doing its work.
  if (const auto collective = collective_in(*waiter.stack); collective && runs(*waiter.stack, Role::busy_waits)) {
    return in_every_sample(
        [&](const Stack& stack) { return collective_in(stack).value_or(Collective{}).name == collective->name; });
  }
  if (in_every_sample([](const Stack& stack) { return gpu_wait_in(stack) || runs(stack, Role::yields); })) return true;
  // A sample that fell in the kernel has no hash. Now and then one does, during an interrupt.
  std::multiset<std::uint64_t> registers;
  for (const Reading& reading : readings) {
    if (reading.registers != 0) registers.insert(reading.registers);
  }
  if (registers.size() >= 3 && *registers.begin() == *registers.rbegin()) return true;

  // A Python loop that changes no variable and has no deadline. It must be the loop that is running, and not one call.
  const auto users = users_frames(*waiter.stack);
  if (readings.size() < 3 || users.empty() || waiter.thread->reads_clock || readings.back().variables == 0)
    return false;
  const auto runs_bytecode = [&](const Reading& reading) {
    const Stack* stack = waiter.timeline->stack(reading.stack);
    if (stack == nullptr) return false;
    const auto first = std::ranges::find(stack->frames, false, &Frame::inlined);
    return first != stack->frames.end() && first->kind == FrameKind::python;
  };
  return 2 * static_cast<std::size_t>(std::ranges::count_if(readings, runs_bytecode)) >= readings.size() &&
         in_every_sample([](const Stack& stack) { return own_native_frames(stack).empty(); });
}

}  // namespace

Motion motion_of(const Waiter& waiter) {
  const std::span<const Reading> readings = readings_that_count(waiter);
  if (readings.size() < 2)
    return waiter.look->reason == LookReason::trace_end || waiter.look->still_since == waiter.look->time
               ? Motion::unknown
               : Motion::moves;  // it has only just started
  if (std::ranges::adjacent_find(readings, has_moved) != readings.end() || plays(*waiter.process, Role::observer))
    return Motion::moves;
  if (waiter.thread->snapshot.state == "running") return is_spinning(waiter, readings) ? Motion::spins : Motion::moves;
  return readings.front().turns == readings.back().turns ? Motion::still : Motion::polls;
}

bool only_ticks(const Waiter& waiter) {
  const std::span<const Reading> readings = readings_that_count(waiter);
  if (readings.size() < 2) return false;
  const Reading& first = readings.front();
  const Reading& last = readings.back();
  const auto interval = static_cast<std::uint64_t>((last.time - first.time).count());
  return last.run_state == RunState::waits_with_timeout && last.cpu_ns - first.cpu_ns < interval / 20 &&
         last.bytes - first.bytes < (64 << 10) && last.traffic == first.traffic;
}

bool may_have_called_again(const Waiter& waiter) {
  const std::span<const Reading> readings = readings_that_count(waiter);
  return waiter.motion == Motion::spins && readings.back().variables == 0 && readings.back().busy_wait == 0 &&
         !std::ranges::all_of(readings.subspan(1), &Reading::same_stack);
}

bool stays_in_one_function(const Waiter& waiter) {
  const auto& readings = waiter.thread->readings;
  const auto place_in = [](const Stack* stack) {
    const auto users = stack != nullptr ? users_frames(*stack) : std::vector<const Frame*>();
    return users.empty() ? std::nullopt
                         : std::optional(std::pair(users.front()->function, hash_of(std::span(users).subspan(1))));
  };
  const auto place = place_in(waiter.stack);
  return waiter.doing.activity == Activity::runs && place && readings.size() >= 3 &&
         std::ranges::all_of(readings, [&](const Reading& reading) {
           return place_in(waiter.timeline->stack(reading.stack)) == place && reading.bytes == readings.front().bytes &&
                  reading.cuda_calls == readings.front().cuda_calls;
         });
}

bool is_start_known(const Waiter& waiter) {
  return waiter.look->reason != LookReason::asked ||
         (waiter.motion == Motion::still && waiter.thread->readings.back().run_state == RunState::waits);
}

Time standing_since(const Waiter& waiter) {
  const auto& readings = waiter.thread->readings;
  if (waiter.motion == Motion::moves || readings.empty()) return waiter.look->time;
  if (waiter.motion == Motion::stays) return readings.front().time;
  Time since = readings.back().time;
  for (std::size_t i = readings.size() - 1; i > 0 && !has_moved(readings[i - 1], readings[i]); i--)
    since = readings[i - 1].time;
  if (waiter.motion != Motion::still && since == readings.front().time && waiter.is_main())
    since = std::min(since, waiter.look->still_since);
  return std::min(since, waiter.thread->asleep_since.value_or(since));
}

}  // namespace tracegpu
