// The processes whose progress is their job's progress.
#pragma once

#include <unordered_map>

#include "incidents/job/job.h"
#include "timeline/events.h"

namespace tracegpu {

// Follows the events of all traced processes, and keeps the little that is needed to pick those.
class MainProcesses {
 public:
  void observe(const Event& event);

  bool any_rank() const { return ranked_ > 0; }
  bool has_rank(Pid pid) const;
  // None if it has no rank.
  std::optional<JobId> job_of(Pid pid) const;
  std::vector<Pid> all() const;
  // Among the processes of one job: its ranks, or with none its topmost processes. A shell stands aside for its
  // children.
  std::vector<Pid> among(const std::vector<Pid>& job) const;

 private:
  struct Known {
    Pid parent{};
    std::optional<int> rank;
    bool is_python = false;
    JobId job;
  };

  void set(Pid pid, std::optional<Known> known);
  Known known(Pid pid) const;

  std::unordered_map<Pid, Known> processes_;
  std::size_t ranked_ = 0;
};

}  // namespace tracegpu
