// The kernel's counts for a job's processes, and for what competes with them.
#pragma once

#include "capture/snapshot/looker.h"
#include "timeline/profile.h"

namespace tracegpu {

// The counts at one moment, each since its own beginning.
class UsageCounts {
 public:
  // `looks` has just been taken of the targets.
  UsageCounts(const std::vector<LookTarget>& targets, const JobLook& looks);

  Time time() const { return time_; }
  // None unless the process was there both times.
  std::optional<Usage> since(const UsageCounts& earlier, Pid pid) const;

 private:
  struct Own {
    Usage main;  // only the counts of /proc's stat, and the CPUs
    std::uint32_t uid = 0;
    std::map<Tid, Reading> threads;
    std::vector<CpuQuota> quotas;
    std::map<std::uint64_t, SocketState> sockets;  // by inode
  };
  struct Other {
    std::string name;
    std::uint32_t uid = 0;
    std::uint64_t cpu_ns = 0;
    int cpu = 0;  // on which it last ran
  };

  Neighbours neighbours_since(const UsageCounts& earlier, const Own& own) const;

  Time time_;
  std::map<Pid, Own> own_;
  std::map<Pid, Other> others_;
  std::map<Pid, GpuClocks> gpus_;
};

}  // namespace tracegpu
