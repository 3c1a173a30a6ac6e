// What a job is: its identity, the part that each process plays in it, and how it ended.
#pragma once

#include <set>

#include "timeline/timeline.h"

namespace tracegpu {

// The same for all the ranks of a job, on every host.
struct JobId {
  std::string run;          // as its launcher or its scheduler names it; often empty
  std::string slurm_job;    // a run id is the user's own word, and is used again, but this is not
  std::optional<int> port;  // where its ranks meet
  auto operator<=>(const JobId&) const = default;  // NOLINT(modernize-use-nullptr)
};

inline JobId job_of(const Program& program) { return {program.job_id, program.slurm_job, program.placing.port}; }

// Names a job among all those of one user in a fleet. `host` is this one, which is part of the key of a job that cannot
// leave it. Empty for a program that is neither a rank nor Slurm's.
std::string key_of_job(const Program& program, std::string_view host);

// Whether the tables give its program this role. A script goes by its interpreter too.
bool plays(const Process& process, Role role);
// Whether it is the main process of a rank. Those below it inherit the rank, and may exit with any status.
bool leads_rank(const Timeline& timeline, const Process& process);
// Whether trace-gpu or Slurm launched it, or -p named it.
bool was_launched(const Timeline& timeline, const Process& process);
// Whether it was launched, leads a rank or uses CUDA. Any other is a helper, and jobs outlive their helpers all the
// time.
bool carries_job(const Timeline& timeline, const Process& process);

bool share_a_job(const Process& one, const Process& other);
// Whether it is known to have ended with a failing status or by a signal.
inline bool ended_badly(const Process& process) { return process.exit && process.exit->wait_status.value_or(0) != 0; }

inline bool ended_well(const Process& process) { return process.exit && process.exit->wait_status == 0; }

// The process above this one that went on to end well, and so shows that the job survived it. Null if there is none.
const Process* survivor_of(const Timeline& timeline, const Process& process);
// The first process of its job if only wrappers lie between them, or itself if it is the first. Otherwise null.
const Process* top_through_wrappers(const Timeline& timeline, const Process& process);

// The collector's cheap guess at `carries_job`, from events alone. It errs towards yes, but knows nothing of a trace's
// own targets, with which the trace ends anyway.
class JobWatch {
 public:
  // Whether this event is the bad end of such a process, or an uncaught exception in one.
  bool is_set_off_by(const Event& event);

 private:
  std::set<Pid> carriers_;
};

}  // namespace tracegpu
