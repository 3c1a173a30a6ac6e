// Where a program runs, in the words of the container runtime and the scheduler.
#pragma once

#include <string>

#include "timeline/process.h"

namespace tracegpu {

// Each is empty if it does not apply.
struct Labels {
  std::string container;  // all 64 digits
  std::string pod_uid;
  std::string slurm_job;
};

// From the names of its cgroup, under either the systemd or the cgroupfs driver.
Labels labels_of(const Program& program);

// Who may read what is captured of it: its user, unless it has rights that they lack.
inline std::uint32_t owner_of(const Program& program) { return program.privileged ? 0 : program.uid; }

}  // namespace tracegpu
