#include "examine/watch/main_processes.h"

#include <algorithm>
#include <set>

namespace tracegpu {

MainProcesses::Known MainProcesses::known(Pid pid) const {
  const auto found = processes_.find(pid);
  return found != processes_.end() ? found->second : Known{};
}

bool MainProcesses::has_rank(Pid pid) const { return known(pid).rank.has_value(); }

std::optional<JobId> MainProcesses::job_of(Pid pid) const {
  return has_rank(pid) ? std::optional(known(pid).job) : std::nullopt;
}

void MainProcesses::set(Pid pid, std::optional<Known> now) {
  if (has_rank(pid)) ranked_--;
  if (now && now->rank) ranked_++;
  if (now) {
    processes_[pid] = *now;
  } else {
    processes_.erase(pid);
  }
}

void MainProcesses::observe(const Event& event) {
  const auto change = [&](auto how) {
    if (!processes_.contains(event.pid)) return;
    Known process = known(event.pid);
    how(process);
    set(event.pid, process);
  };
  // It is a rank, though nothing says which.
  const auto joins_collectives = [](Known& process) { process.rank = process.rank.value_or(-1); };
  const auto cases = Overloaded{
      [&](const Forked& e) {
        set(e.child, Known{e.parent, known(event.pid).rank, known(event.pid).is_python, known(event.pid).job});
      },
      [&](const ProcessFound& e) {
        set(event.pid, Known{e.parent, e.program.rank, known(event.pid).is_python, tracegpu::job_of(e.program)});
      },
      [&](const Executed& e) {
        change([&](Known& process) {
          process.rank = e.program.rank;
          process.job = tracegpu::job_of(e.program);
        });
      },
      [&](const RankSet& e) { change([&](Known& process) { process.rank = e.rank; }); },
      [&](const NcclCommunicator&) { change(joins_collectives); },
      [&](const Renamed& e) {
        if (is_known_as(Role::serves_collectives, e.name)) change(joins_collectives);
      },
      [&](const MemoryCleared&) { change([](Known& process) { process.is_python = false; }); },
      [&](const Interpreter&) { change([](Known& process) { process.is_python = true; }); },
      [&](const ProcessExited&) { set(event.pid, std::nullopt); },
      [](const auto&) {},
  };
  std::visit(cases, event.what);
}

std::vector<Pid> MainProcesses::all() const {
  std::vector<Pid> pids;
  pids.reserve(processes_.size());
  for (const auto& [pid, process] : processes_) pids.push_back(pid);
  return pids;
}

std::vector<Pid> MainProcesses::among(const std::vector<Pid>& job) const {
  constexpr int deepest = 64;
  const std::set<Pid> members(job.begin(), job.end());
  const bool ranked = std::ranges::any_of(job, [&](Pid pid) { return has_rank(pid); });
  // A launcher may have a rank of its own, as under Slurm.
  std::set<Pid> launchers;
  for (const Pid pid : job) {
    const Known process = known(pid);
    if (process.rank && process.rank != known(process.parent).rank) launchers.insert(process.parent);
  }
  std::vector<Pid> processes;
  for (const Pid pid : job) {
    const Known process = known(pid);
    bool is_helper = ranked && !process.rank;
    Pid above = process.parent;
    for (int depth = 0;
         depth < deepest && members.contains(above) && !launchers.contains(above) && known(above).rank == process.rank;
         depth++) {
      is_helper = is_helper || known(above).is_python;
      above = known(above).parent;
    }
    if (!is_helper && !launchers.contains(pid)) processes.push_back(pid);
  }
  std::ranges::sort(processes);
  return processes;
}

}  // namespace tracegpu
