#include "timeline/look.h"

#include <algorithm>

namespace tracegpu {

const ThreadLook* Look::thread(Tid tid) const {
  const auto found = std::ranges::find(threads, tid, &ThreadLook::tid);
  return found != threads.end() ? &*found : nullptr;
}

const OpenFile* Look::file(int number) const {
  const auto found = std::ranges::find(files, number, &OpenFile::number);
  return found != files.end() ? &*found : nullptr;
}

bool has_moved(const Reading& before, const Reading& after) {
  // A loop that polls may log a line, or read a small file, each time round.
  constexpr std::uint64_t chatter = 16 << 10;
  if (before.turns == after.turns && before.cpu_ns == after.cpu_ns) return false;
  if (after.bytes - before.bytes > chatter || after.cuda_calls != before.cuda_calls) return true;
  // A training loop may also check for a file and pause. No heartbeat or log sends as much as its collectives do.
  constexpr double most_bytes_a_second = 256 << 10;
  const std::chrono::duration<double> passed = after.time - before.time;
  if (before.all_traffic != 0 && after.all_traffic > before.all_traffic + chatter &&
      static_cast<double>(after.all_traffic - before.all_traffic) > most_bytes_a_second * passed.count())
    return true;
  const auto differ = [](std::uint64_t one, std::uint64_t other) { return one != 0 && other != 0 && one != other; };
  if (differ(before.variables, after.variables) || differ(before.nccl_calls, after.nccl_calls)) return true;
  // Such a library may spin, yield and nap by turns, so neither its time on a CPU nor its place says anything.
  if (before.busy_wait != 0 && after.busy_wait != 0 && before.run_state != RunState::waits)
    return before.busy_wait != after.busy_wait;
  if (before.run_state == RunState::runs && after.run_state == RunState::runs) return false;
  const auto interval = static_cast<std::uint64_t>((after.time - before.time).count());
  if (after.cpu_ns - before.cpu_ns > interval / 5) return true;
  // Only something that it waited for can have woken a thread that set no timeout.
  if (before.run_state == RunState::waits) return true;
  return before.run_state != RunState::runs && after.run_state != RunState::runs &&
         (before.place != after.place || before.traffic != after.traffic);
}

}  // namespace tracegpu
