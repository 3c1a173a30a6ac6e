// Probes each NCCL that a traced process maps, and turns the logs of its communicators into events.
#pragma once

#include <map>
#include <set>

#include "capture/captured.h"
#include "capture/cuda/nccl_probes.h"

namespace tracegpu {

// Part of CudaCapture. Nothing is loaded until an NCCL is found, and no failure here ends the trace.
class NcclCapture {
 public:
  NcclCapture(const KernelPrograms& programs, const Features& features, FileInspector& inspector, Uprobes& uprobes)
      : programs_(programs), features_(features), inspector_(inspector), uprobes_(uprobes) {}

  // Takes events in time order, and adds to `events` those that belong just before. Like the next two, it returns the
  // processes of which the GPU's progress is now worth reading.
  std::set<Pid> observe(const Captured& captured, std::vector<Event>& events);
  // Adds what has changed, if it is a second since the last time. The calls of a busy communicator are left out.
  std::set<Pid> look(Time time, std::vector<Event>& events);
  // Adds all that has changed.
  std::set<Pid> read_all(Time time, std::vector<Event>& events);
  std::uint64_t lost() const;
  // One more than the calls that were last read of a process, or 0 if it has no communicator.
  std::uint64_t calls_of(Pid pid) const;

 private:
  struct Library {
    std::string failure;
    std::optional<NcclProbes> probes;
  };

  // What the last event about a communicator said.
  struct Told {
    std::optional<std::uint32_t> stage;
    std::uint64_t logged = 0;
    std::uint64_t calls = 0;  // the position up to which its calls have been in events
  };

  struct Rank {
    std::map<std::shared_ptr<Library>, Address> libraries;  // with where its code is
    std::map<std::pair<Time, Tid>, Told> communicators;
    std::uint64_t still_looks = 0;  // in a row, at which none of them had moved
    bool is_dying = false;
  };

  void on_mapping(const Captured& captured, const Mapping& mapping, std::vector<Event>& events);
  std::shared_ptr<Library> probe(const Captured& captured, const Mapping& mapping);
  void release(Pid pid, Rank& rank, Range range, Time time);
  static std::vector<tg_nccl_key> keys_of(Pid pid, const Library& library);
  // Returns the processes that have moved.
  std::set<Pid> read(Time time, bool with_busy_calls, std::vector<Event>& events);

  const KernelPrograms& programs_;
  const Features& features_;
  FileInspector& inspector_;
  Uprobes& uprobes_;
  std::uint64_t lost_in_released_ = 0;
  std::map<FileVersion, std::weak_ptr<Library>> libraries_;
  std::map<FileVersion, std::shared_ptr<Library>> without_sites_;  // null for a file that has no NCCL in it
  std::map<Pid, Rank> ranks_;
  Time last_look_;
};

}  // namespace tracegpu
