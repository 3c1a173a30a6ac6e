#include "capture/kernel/limits_decoder.h"

#include <fmt/core.h>
#include <sys/sysinfo.h>

#include <unistd.h>
#include <algorithm>
#include <cstdlib>

#include "base/bytes.h"
#include "base/handles.h"
#include "base/text.h"

namespace tracegpu {
namespace {

// The number that follows the first `after` in a file of /proc, or else starts it. 0 if there is none.
std::uint64_t number_in(const std::string& path, std::string_view after = "") {
  const std::string text = read_file(path).value_or("");
  const std::size_t at = text.find(after);
  return at == std::string::npos ? 0 : std::strtoull(text.c_str() + at + after.size(), nullptr, 10);
}

// The host's count is read a moment after the death, so the threads that have gone since are added back.
std::uint64_t threads_on_host(const tg_limits& record) {
  const std::uint64_t left = number_in(fmt::format("/proc/{}/status", record.header.pid), "\nThreads:");
  return number_in("/proc/loadavg", "/") + record.threads - std::min<std::uint64_t>(left, record.threads);
}

}  // namespace

Limits decode_limits(const tg_limits& record) {
  // Each kind of limit has its own number for "none". Those of cgroups are just above these.
  constexpr std::uint64_t most_tasks = 4 << 20, most_pages = 1ULL << 50, infinity = ~0ULL;
  struct sysinfo host {};
  sysinfo(&host);
  Limits limits{.threads = record.threads, .host_memory = (host.totalram + host.totalswap) * host.mem_unit};
  const auto add = [&](const char* name, tg_use use, std::string_view cgroup = {}) {
    if (use.limit != 0 && use.limit != infinity) limits.all.push_back({name, use.limit, use.used, valid_utf8(cgroup)});
  };
  add("RLIMIT_AS", record.address_space);
  add("RLIMIT_DATA", record.data);
  add("RLIMIT_MEMLOCK", record.locked);
  add("RLIMIT_CPU", record.cpu_seconds);
  // The kernel does not hold root to this one.
  if (record.uid != 0) add("RLIMIT_NPROC", record.user_tasks);
  if (const tg_use tasks = record.cgroup_tasks; tasks.limit != 0 && tasks.limit <= most_tasks)
    add("pids.max", tasks, text_in(record.tasks_cgroup));
  if (const tg_use pages = record.cgroup_pages; pages.limit != 0 && pages.limit <= most_pages)
    add("memory.max", {pages.limit * getpagesize(), pages.used * getpagesize()}, text_in(record.memory_cgroup));
  add("vm.max_map_count", {number_in("/proc/sys/vm/max_map_count"), record.mappings});
  const std::uint64_t threads = threads_on_host(record);
  add("kernel.threads-max", {number_in("/proc/sys/kernel/threads-max"), threads});
  add("kernel.pid_max", {number_in("/proc/sys/kernel/pid_max"), threads});

  if (const tg_memory_request& request = record.request; request.size != 0) {
    const char* refused_by = request.refusal == TG_OVER_ADDRESS_SPACE ? "RLIMIT_AS"
                             : request.refusal == TG_OVER_DATA        ? "RLIMIT_DATA"
                                                                      : "";
    limits.request = {time_from_ns(request.time), Tid(request.tid), request.size, refused_by};
  }
  return limits;
}

}  // namespace tracegpu
