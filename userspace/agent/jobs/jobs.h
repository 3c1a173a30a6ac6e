// Sorts a host's events into one history for each job.
#pragma once

#include <set>
#include <unordered_map>

#include "agent/jobs/host_losses.h"
#include "agent/jobs/ledger.h"
#include "agent/settings.h"
#include "examine/held_files.h"
#include "incidents/incident.h"
#include "timeline/retention/history.h"

namespace tracegpu {

// What the agent has already reported of one job.
struct Reported {
  std::set<IncidentId> incidents;
  std::set<ProcessKey> consequences;
};

// A job that may have a new incident, in a form for another thread.
struct DueJob {
  std::uint32_t owner = 0;
  Time started;
  Excerpt history;
  std::vector<Event> host_events;  // its losses, and the recent Xids
  std::size_t bytes = 0;
  FileHolds holds;
  std::shared_ptr<Reported> reported;  // the job's for life; only that other thread touches it
  bool last = false;                   // nothing more will be heard of its processes
  Time noticed;                        // when the first sign of the incident came
  JobLedger::Token work;               // readers of the store wait until this has gone
};

bool kill_is_incident(Kills kills, bool by_oom_killer, bool of_gpu_job);

// A job is one owner's processes in one container or Slurm job. Elsewhere it is one owner's process tree in one cgroup,
// below init or an interactive shell. A process changes jobs only at an exec, where its memory starts afresh, so no job
// holds anything of another's. The collector's thread owns this.
class Jobs {
 public:
  Jobs(std::size_t window_bytes, Kills kills, JobLedger& ledger, std::string host = {})
      : window_bytes_(window_bytes), kills_(kills), ledger_(ledger), host_(std::move(host)) {}

  void take(std::vector<Event> events, FileHolds holds);
  // Those whose incidents have settled. Then it trims the histories, the largest first, to the window that they share.
  std::vector<DueJob> take_due(Time now, bool last = false);
  // Time::max() if no job is waiting.
  Time next_due() const;

  // Whether the process is of a job that holds a part of that job of the fleet's.
  bool is_part_of(Pid pid, std::uint32_t owner, const std::string& key) const;
  // The histories that hold a part of it, those that have just ended included. None while one has an incident that is
  // settling.
  std::optional<std::vector<DueJob>> evidence_of(std::uint32_t owner, const std::string& key, Time now);

  // The same for all the processes of one job, for as long as it lives. 0 for a process that is in none.
  std::uint64_t number_of_job(Pid pid) const;

  std::size_t count() const { return jobs_.size(); }
  std::size_t processes() const { return members_.size(); }
  std::uint64_t routine_kills() const { return routine_kills_; }

 private:
  struct Identity {
    std::uint32_t owner = 0;
    std::string workload;                               // its container and Slurm job
    std::string cgroup;                                 // the innermost name, where it has no workload
    auto operator<=>(const Identity&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  struct Job {
    Identity identity;
    Time started;
    std::shared_ptr<const LossCounts> earlier_losses;  // of anyone, before it started
    LossCounts own_losses;
    History history{0};
    std::vector<Event> batch;
    std::size_t members = 0;
    bool uses_gpu = false;       // so an Xid may yet come for it, even after it has ended
    std::optional<Time> raised;  // when an exception last reached the top of one of its processes
    std::optional<Time> due;
    Time noticed;
    JobLedger::Token work;  // while it is due
    std::optional<Time> last_handed;
    HeldFiles held;
    std::shared_ptr<Reported> reported;
    std::deque<std::string> keys;  // of the latest of a fleet's jobs that it has had a part in
    bool has_ranks = false;

    bool is_part_of(std::uint32_t owner, const std::string& key) const {
      return identity.owner == owner && std::ranges::count(keys, key) > 0;
    }
  };
  using JobPointer = std::shared_ptr<Job>;

  struct Member {
    JobPointer job;
    std::weak_ptr<Job> parents_job;  // if it has left that: a wrapper there may repeat its signal
    JobLedger::Token running;
    JobLedger::Token holding;
    Time started;
    Pid inner_pid{};
    Pid parent{};
    bool starts_jobs = false;
    bool of_gpu_job = false;
    bool oom_killed = false;
    bool faulted = false;
    bool has_lost = false;    // events
    std::vector<Event> exec;  // held back until the new program shows whose they are
  };

  static Identity identity_of(const Program& program);
  JobPointer job_for(const Identity& identity, const JobPointer& relatives, Time time);
  Member& admit(Pid pid, Member member);
  void note_program(Member& member, const Program& program, Time started);
  void dismiss(Pid pid);
  void leave(const JobPointer& job);
  void add(const JobPointer& job, Event event);
  void release_exec(Member& member);
  void make_due(const JobPointer& job, Time noticed, Duration wait);

  void route(Event event, std::multimap<Pid, FileHold>& holds);
  void on_fork(Event event);
  void on_found(Event event);
  void on_exec(Member& member, Event event);
  void on_exit(Member& member, Event event, bool noticed);

  DueJob copy_of(const Job& job, Time now) const;
  DueJob hand_over(Job& job, Time now, bool last);
  void forget_ended(Time now);
  void trim(Job& job, std::size_t bytes, Time oldest_kept = {});
  void trim_all(Time now);

  const std::size_t window_bytes_;
  const Kills kills_;
  JobLedger& ledger_;
  const std::string host_;
  std::set<JobPointer> jobs_;
  // A rank that has ended well may be why those of another host are about to fail.
  std::deque<std::pair<Time, JobPointer>> just_ended_;
  std::map<Identity, JobPointer> by_workload_;
  std::unordered_map<Pid, Member> members_;
  std::vector<JobPointer> touched_;
  std::set<JobPointer> due_;
  IncidentWatch watch_;
  HostLosses losses_;
  std::vector<GpuXid> xids_;
  std::size_t bytes_ = 0;
  std::uint64_t routine_kills_ = 0;
  Time last_aged_;
  Time last_let_go_;
};

}  // namespace tracegpu
