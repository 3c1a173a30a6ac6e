#include "capture/task_scan.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/snapshot/open_files.h"

namespace tracegpu {
namespace {

std::vector<int> numbers_in(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code gone;
  for (std::filesystem::directory_iterator next(folder, gone), end; !gone && next != end; next.increment(gone)) {
    if (const auto number = parse_integer<int>(next->path().filename().native())) numbers.push_back(*number);
  }
  return numbers;
}

// The parent of a task that started before `time`, and is neither the kernel's nor exiting.
std::optional<Pid> parent_if_listable(const std::string& folder, Time time) {
  constexpr std::size_t parent = 1, flags = 6, started = 19;
  constexpr std::uint32_t exiting_or_kernels = 0x4 | 0x200000;
  const auto fields = stat_fields(folder + "/stat");
  if (fields.size() <= started || (parse_integer<std::uint32_t>(fields[flags]).value_or(0) & exiting_or_kernels) != 0)
    return std::nullopt;
  // The ticks are rounded down.
  const std::int64_t ticks = parse_integer<std::int64_t>(fields[started]).value_or(0) + 1;
  if (Time{std::chrono::milliseconds(ticks * 1000 / sysconf(_SC_CLK_TCK))} >= time) return std::nullopt;
  return Pid{parse_integer<int>(fields[parent]).value_or(0)};
}

}  // namespace

TaskScan::TaskScan(const KernelPrograms& programs) {
  for (bool again = true; again;) {
    again = false;
    tasks.clear();
    const std::string records = programs.scan();
    while (const auto found = read_at<tg_task_found>(records, tasks.size() * sizeof(tg_task_found))) {
      tasks.push_back(*found);
      if (found->adopted != 0) again = adopted.insert(Pid(found->task.pid)).second || again;
    }
  }
  std::ranges::sort(
      tasks, {}, [](const tg_task_found& f) { return std::tuple(f.task.process_started, f.task.pid, f.task.started); });
  for (std::size_t i = 0; i < tasks.size(); i++) places_.emplace(Pid(tasks[i].task.pid), i);
}

std::set<Pid> TaskScan::missed_processes(const KernelPrograms& programs) const {
  std::set<Pid> missed;
  const std::uint64_t cgroup = programs.settings().cgroup_id;
  const auto cgroup_of = [](Pid pid) { return read_file(fmt::format("/proc/{}/cgroup", pid)); };
  for (const int each : numbers_in("/proc")) {
    const Pid pid{each};
    if (has(pid) || each == getpid()) continue;
    const auto parent = parent_if_listable(fmt::format("/proc/{}", pid), began_);
    if (parent && has(*parent) && !programs.traces(pid) &&
        (cgroup == 0 || cgroup == TG_WHOLE_HOST || cgroup_of(pid) == cgroup_of(*parent)) &&
        parent_if_listable(fmt::format("/proc/{}", pid), began_))
      missed.insert(pid);
  }
  return missed;
}

bool TaskScan::misses_threads_of(Pid pid) const {
  std::set<int> found;
  std::uint32_t expected = 1;
  for (auto [next, end] = places_.equal_range(pid); next != end; ++next) {
    const tg_task& task = tasks[next->second].task;
    found.insert(static_cast<int>(task.tid));
    expected = std::max(expected, task.threads);
  }
  return found.size() < expected && std::ranges::any_of(numbers_in(fmt::format("/proc/{}/task", pid)), [&](int tid) {
           return !found.contains(tid) && parent_if_listable(fmt::format("/proc/{}/task/{}", pid, tid), began_);
         });
}

}  // namespace tracegpu
