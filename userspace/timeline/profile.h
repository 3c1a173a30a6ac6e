// Where a living process spent some seconds: frequent samples of its threads, and what the kernel counted meanwhile.
#pragma once

#include "timeline/look.h"

namespace tracegpu {

// A thread as one or more samples found it.
struct SampledState {
  ThreadLook thread;
  std::vector<OpenFile> files;  // those that it waits on
};

// The processes of a host are sampled together, and their rounds share a time.
struct Round {
  Time time;
  std::vector<std::uint32_t> states;  // places in the profile's list; the main thread's comes first
};

// Of its cgroup and those above it, the one whose quota stopped it most often.
struct CpuQuota {
  std::string cgroup;
  std::uint64_t quota_us = 0;  // in each period
  std::uint64_t period_us = 0;
  std::uint64_t periods = 0;
  std::uint64_t throttled = 0;  // of those periods
};

// The processes outside the job that ran on the CPUs that this one may use.
struct Neighbours {
  std::uint64_t cpu_ns = 0;
  std::uint64_t busiest_ns = 0;
  Pid busiest{};  // this and its name are given only for a process of the same user
  std::string name;
};

struct ConnectionUse {
  std::string local;
  std::string peer;
  std::uint64_t segments = 0;  // sent
  std::uint64_t retransmits = 0;
};

// As NVML gave them at both ends of the profile: the higher clock, and the reasons that held both times.
struct GpuClocks {
  std::string pci_address;
  std::uint32_t mhz = 0;  // of its multiprocessors
  std::uint32_t most_mhz = 0;
  std::uint64_t reasons = 0;  // NVML's bits for why the clock is held down
};

// The counts are of what happened during the profile.
struct Usage {
  // These five are the main thread's.
  std::uint64_t cpu_ns = 0;
  std::uint64_t queued_ns = 0;  // it was ready to run, and had no CPU
  std::uint64_t kernel_ns = 0;  // of its time on a CPU
  std::uint64_t minor_faults = 0;
  std::uint64_t major_faults = 0;

  std::uint64_t all_cpu_ns = 0;
  std::uint32_t busy_threads = 0;  // that wanted a CPU for a tenth of the time or more
  std::vector<int> cpus;           // that the main thread may run on
  std::optional<CpuQuota> quota;
  Neighbours neighbours;
  std::vector<ConnectionUse> connections;  // the busy ones
  std::optional<GpuClocks> gpu;
};

struct Profile {
  Time began;
  Time ended;
  bool communicates = false;  // it has a communicator of NCCL's, or threads that serve collectives
  std::vector<SampledState> states;
  std::vector<Round> rounds;
  Usage usage;
};

}  // namespace tracegpu
