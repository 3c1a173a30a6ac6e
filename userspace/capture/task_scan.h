// Lists the threads of the traced processes through the kernel's task iterator, and checks that against /proc.
#pragma once

#include <map>
#include <set>

#include "capture/kernel/kernel_programs.h"

namespace tracegpu {

struct TaskScan {
  std::vector<tg_task_found> tasks;  // by the age of their process, and then their own
  std::set<Pid> adopted;             // the processes that the scan took into the traced set

  explicit TaskScan(const KernelPrograms& programs);

  bool has(Pid pid) const { return places_.contains(pid); }
  // The living processes in /proc that belong with those of the scan, and are not traced. It reads all of /proc.
  std::set<Pid> missed_processes(const KernelPrograms& programs) const;
  // Whether /proc has a living thread of this process that is older than the scan, and is not in it.
  bool misses_threads_of(Pid pid) const;

 private:
  Time began_ = Clock::now();
  std::multimap<Pid, std::size_t> places_;  // in `tasks`
};

}  // namespace tracegpu
