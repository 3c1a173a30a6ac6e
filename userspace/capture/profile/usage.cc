#include "capture/profile/usage.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "base/text.h"
#include "capture/cuda/nvml.h"
#include "capture/proc_files.h"
#include "capture/snapshot/open_files.h"

namespace tracegpu {
namespace {

// A stat file of /proc. Its fields go by their numbers in proc(5).
class StatFile {
 public:
  enum Field { minor_faults = 10, major_faults = 12, user_ticks = 14, kernel_ticks = 15, last_cpu = 39 };

  explicit StatFile(const std::string& path, std::string* name = nullptr) : fields_(stat_fields(path, name)) {}

  std::uint64_t count(Field field) const {
    const std::size_t index = field - 3;
    return index < fields_.size() ? parse_integer<std::uint64_t>(fields_[index]).value_or(0) : 0;
  }
  std::uint64_t nanoseconds(Field field) const { return count(field) * (1'000'000'000 / sysconf(_SC_CLK_TCK)); }

 private:
  std::vector<std::string> fields_;
};

std::vector<int> cpus_of(Tid tid) {
  std::array<cpu_set_t, 8> sets{};
  std::vector<int> cpus;
  sched_getaffinity(number(tid), sizeof(sets), sets.data());
  for (int cpu = 0; cpu < static_cast<int>(sets.size()) * CPU_SETSIZE; cpu++) {
    if (CPU_ISSET_S(cpu, sizeof(sets), sets.data())) cpus.push_back(cpu);
  }
  return cpus;
}

// Those of its cgroup and of the ones above, in either version of the controller.
std::vector<CpuQuota> quotas_of(const tg_task& task) {
  std::vector<CpuQuota> quotas;
  const std::string lines = read_file(task_file(task, "cgroup")).value_or("");
  for (const std::string_view line : split(lines, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    const bool is_v1 = std::ranges::count(split(fields[1], ','), "cpu") > 0;
    if (!is_v1 && !fields[1].empty()) continue;
    for (std::string path(line.substr(fields[0].size() + fields[1].size() + 2));; path.resize(path.rfind('/'))) {
      const auto text = [&](const char* file) {
        return read_file(fmt::format("/sys/fs/cgroup{}{}/{}", is_v1 ? "/cpu" : "", path, file)).value_or("");
      };
      std::int64_t quota = 0;
      CpuQuota found{.cgroup = valid_utf8(path.empty() ? "/" : path)};
      std::istringstream(is_v1 ? text("cpu.cfs_quota_us") + text("cpu.cfs_period_us") : text("cpu.max")) >> quota >>
          found.period_us;
      std::istringstream counts(quota > 0 ? text("cpu.stat") : "");
      found.quota_us = quota;
      std::string name;
      for (std::uint64_t count = 0; counts >> name >> count;) {
        if (name == "nr_periods") found.periods = count;
        if (name == "nr_throttled") found.throttled = count;
      }
      if (quota > 0) quotas.push_back(std::move(found));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return quotas;
}

// What has no earlier count, or a larger one, has begun since.
std::uint64_t rise(std::uint64_t before, std::uint64_t now) { return now >= before ? now - before : now; }

template <class Map>
typename Map::mapped_type entry_or_zero(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : typename Map::mapped_type{};
}

}  // namespace

UsageCounts::UsageCounts(const std::vector<LookTarget>& targets, const JobLook& looks) {
  if (std::ranges::any_of(targets, &LookTarget::uses_cuda)) gpus_ = read_gpu_clocks();
  time_ = Clock::now();
  for (const LookTarget& target : targets) {
    const tg_task& main = target.tasks.front().task;
    const StatFile stat(task_file(main, "stat"));
    Own& own = own_[target.pid] = {.main = {.kernel_ns = stat.nanoseconds(StatFile::kernel_ticks),
                                            .minor_faults = stat.count(StatFile::minor_faults),
                                            .major_faults = stat.count(StatFile::major_faults),
                                            .cpus = cpus_of(Tid(main.tid))},
                                   .uid = main.uid,
                                   .quotas = quotas_of(main)};
    for (const tg_task_found& found : target.tasks)
      own.threads[Tid(found.task.tid)] = read_schedule(target.pid, Tid(found.task.tid));
    for (const OpenFile& file : looks.processes.at(target.pid).files) {
      if (file.kind == OpenKind::tcp && file.socket) own.sockets[file.inode] = *file.socket;
    }
  }
  for (const int pid : numbers_in("/proc", 64 << 10)) {
    struct stat owner {};
    if (looks.processes.contains(Pid{pid}) || pid == getpid() ||
        ::stat(fmt::format("/proc/{}", pid).c_str(), &owner) != 0)
      continue;
    Other& other = others_[Pid{pid}] = {.uid = owner.st_uid};
    const StatFile stat(fmt::format("/proc/{}/stat", pid), &other.name);
    other.cpu_ns = stat.nanoseconds(StatFile::user_ticks) + stat.nanoseconds(StatFile::kernel_ticks);
    other.cpu = static_cast<int>(stat.count(StatFile::last_cpu));
  }
}

Neighbours UsageCounts::neighbours_since(const UsageCounts& earlier, const Own& own) const {
  Neighbours neighbours;
  for (const auto& [pid, other] : others_) {
    const std::uint64_t used = rise(entry_or_zero(earlier.others_, pid).cpu_ns, other.cpu_ns);
    if (used == 0 || earlier.own_.contains(pid) || !std::ranges::binary_search(own.main.cpus, other.cpu)) continue;
    neighbours.cpu_ns += used;
    if (used <= neighbours.busiest_ns) continue;
    neighbours.busiest_ns = used;
    neighbours.busiest = other.uid == own.uid ? pid : Pid{};
    neighbours.name = other.uid == own.uid ? other.name : "";
  }
  return neighbours;
}

std::optional<Usage> UsageCounts::since(const UsageCounts& earlier, Pid pid) const {
  constexpr std::uint32_t fewest_segments = 20;
  if (!own_.contains(pid) || !earlier.own_.contains(pid)) return std::nullopt;
  const Own &now = own_.at(pid), &before = earlier.own_.at(pid);
  Usage usage{.kernel_ns = rise(before.main.kernel_ns, now.main.kernel_ns),
              .minor_faults = rise(before.main.minor_faults, now.main.minor_faults),
              .major_faults = rise(before.main.major_faults, now.main.major_faults),
              .cpus = now.main.cpus,
              .neighbours = neighbours_since(earlier, now)};
  for (const auto& [tid, reading] : now.threads) {
    const Reading first = entry_or_zero(before.threads, tid);
    const std::uint64_t cpu = rise(first.cpu_ns, reading.cpu_ns), queued = rise(first.queued_ns, reading.queued_ns);
    if (tid == leader_of(pid)) std::tie(usage.cpu_ns, usage.queued_ns) = std::pair(cpu, queued);
    usage.all_cpu_ns += cpu;
    if (Duration(cpu + queued) > (time_ - earlier.time_) / 10) usage.busy_threads++;
  }
  for (CpuQuota quota : now.quotas) {
    const auto first = std::ranges::find(before.quotas, quota.cgroup, &CpuQuota::cgroup);
    if (first == before.quotas.end()) continue;
    quota.periods = rise(first->periods, quota.periods);
    quota.throttled = rise(first->throttled, quota.throttled);
    if (!usage.quota || quota.throttled > usage.quota->throttled) usage.quota = std::move(quota);
  }
  for (const auto& [inode, socket] : now.sockets) {
    const SocketState first = entry_or_zero(before.sockets, inode);
    if (socket.segments - first.segments >= fewest_segments)
      usage.connections.push_back({socket.local, socket.peer, socket.segments - first.segments,
                                   socket.retransmits - std::min(first.retransmits, socket.retransmits)});
  }
  if (gpus_.contains(pid) && earlier.gpus_.contains(pid)) {
    usage.gpu = gpus_.at(pid);
    usage.gpu->mhz = std::max(usage.gpu->mhz, earlier.gpus_.at(pid).mhz);
    usage.gpu->reasons &= earlier.gpus_.at(pid).reasons;
  }
  return usage;
}

}  // namespace tracegpu
