// The kernel's OOM killer chose the process.
#include <fmt/format.h>

#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict oom_kill(const Case& it) {
  const auto& kill = it.process.oom_kill;
  if (!kill) return std::nullopt;
  Finding finding{.id = "oom-kill", .explains = {"killed"}};
  if (kill->cgroup_limit != 0) {
    finding.summary = fmt::format("the OOM killer ended it, because its cgroup reached its memory limit of {}",
                                  format_size(kill->cgroup_limit));
    finding.advice =
        "raise the job's memory limit, or use less. Forked Python workers each end up with a copy of every object that "
        "they read.";
  } else {
    finding.summary = "the OOM killer ended it, because the host or a NUMA node ran out of memory";
    finding.advice = "use less memory, or run fewer processes on this host. dmesg has the kernel's account.";
  }
  finding.evidence.push_back(kill->allocator.pid == it.process.pid()
                                 ? fmt::format("Its own thread {} was allocating.", kill->allocator.tid)
                                 : Evidence({kill->allocator.pid, kill->allocator.tid, kill->time},
                                            fmt::format("{} (pid {}) was allocating. The kernel picks its victim by "
                                                        "size, so that need not be the process that grew.",
                                                        kill->allocator.name, kill->allocator.pid)));
  std::vector<std::string> users;
  for (const MemoryUser& user : kill->largest) {
    users.push_back(fmt::format("{} (pid {}) with {}{}", user.name, user.pid, format_size(user.resident),
                                user.pid == it.process.pid() ? " (the victim)" : ""));
  }
  if (!users.empty())
    finding.evidence.push_back(
        fmt::format("The largest traced processes, by resident memory: {}.", fmt::join(users, "; ")));
  const auto with_it = std::ranges::count_if(
      it.incident.consequences, [](const Consequence& each) { return each.process->oom_kill.has_value(); });
  if (kill->whole_group && with_it > 0) {
    finding.evidence.emplace_back(fmt::format(
        "The kernel killed {} with it, because memory.oom.group is set. This process was the largest of them.",
        count_of(with_it, "other process")));
  }
  return finding;
}

}  // namespace tracegpu::rules
