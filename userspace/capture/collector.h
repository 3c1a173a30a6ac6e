// The one source of events: it merges the kernel's rings, perf's records and /proc into time order.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "capture/code/code_tracker.h"
#include "capture/cuda/options.h"
#include "capture/kernel/features.h"
#include "capture/snapshot/looker.h"
#include "timeline/events.h"

namespace tracegpu {

struct CaptureOptions {
  std::string cgroup;
  bool whole_host = false;
  std::vector<std::string> without;
  std::uint64_t event_ring_size = 16 << 20;
  std::uint64_t failure_ring_size = 32 << 20;
  CudaOptions cuda;
  bool last_words = true;
  bool shares_rings = false;  // among several jobs, so one that floods them gives way
  bool looks_once = false;    // there will be no history to record, so no hook is put on the host
};

// One thread owns it. It never waits on the job, and the job never waits on it.
class Collector {
 public:
  explicit Collector(const CaptureOptions& options);
  ~Collector();

  const Header& header() const;
  const Features& features() const;

  // Takes in these processes, or the cgroup, with all the threads, descendants and mappings that they have.
  std::vector<Event> attach(const std::vector<Pid>& pids);

  // Gets ready for a program that the launched command is likely to run.
  void expect_program(const std::string& path);

  // Waits until there are events to read, `also` is readable, or `limit` has passed.
  void wait(int also, Duration limit);
  // The events that are old enough to be in order.
  std::vector<Event> poll();
  // All the rest.
  std::vector<Event> poll_all();
  // All the rest, and the end of the trace.
  std::vector<Event> finish(const std::string& reason);

  std::vector<Pid> traced() const;
  // What a `Looker` needs of these processes, as they stand now. Adds to `events` the last CUDA calls of each thread.
  std::vector<LookTarget> look_targets(const std::vector<Pid>& pids, std::vector<Event>& events);
  // As a `Reading` has them. They are up to a second old.
  std::uint64_t nccl_calls(Pid pid) const;

  bool traces_any() const;
  bool any_dying() const;
  // Adds to the holds those on the files that the stacks of these events' looks run through.
  void hold_files_of_looks(const std::vector<Event>& events);
  // On the files of the processes that have begun to fail since the last call.
  FileHolds take_holds();

 private:
  class Sources;
  std::unique_ptr<Sources> sources_;
};

}  // namespace tracegpu
