// Watches jobs for standing still, in a trace and in the agent.
#pragma once

#include <functional>
#include <future>

#include "base/budget.h"
#include "base/work_queue.h"
#include "examine/watch/main_processes.h"
#include "examine/watch/standstill.h"
#include "examine/watch/uneven_ranks.h"
#include "incidents/incident.h"

namespace tracegpu {

struct WatchOptions {
  std::optional<Duration> hang_after;  // with none, a standstill is told of only if its job then fails
  bool without_ranks = false;          // jobs that have none are watched too
  std::optional<Duration> slow_after;  // with none, no job is sampled
};

// Once a second it reads two counters of each rank, which costs the job nothing. It looks at a job only when those
// stand still, or rarely. The collector's thread owns it, and the looks are taken on a thread of its own.
class HangWatch {
 public:
  // Gives the same number, other than 0, for all the processes of one job.
  using JobOf = std::function<std::uint64_t(Pid)>;

  HangWatch(Collector& collector, WatchOptions options, JobOf job_of)
      : collector_(collector), options_(options), job_of_(std::move(job_of)) {}
  // A look that is under way does not hold it up.
  ~HangWatch() {
    looker_.give_up_at(Clock::now());
    if (const auto profiler = profiler_.lock()) profiler->stop();
  }
  HangWatch(const HangWatch&) = delete;
  HangWatch& operator=(const HangWatch&) = delete;

  // Takes the collector's events, and gives them back with its own among them.
  std::vector<Event> pass(std::vector<Event> events);
  // When `pass` should next be called. Time::max() if there is nothing to watch.
  Time next_due() const;

 private:
  struct Watched {
    Standstill standstill;
    bool has_ranks = false;
    std::future<std::shared_ptr<const JobSample>> look;
    UnevenRanks uneven;
  };
  // One tree of processes may hold several jobs, as when a script starts two trials.
  using JobKey = std::pair<std::uint64_t, std::optional<JobId>>;
  struct Members {
    std::vector<Pid> all;
    std::vector<Pid> main;
  };

  std::map<JobKey, Members> find_jobs() const;

  void notice_failure(const Event& event, std::vector<Event>& events);
  void read_counters(Time now, std::vector<Event>& events);
  Duration counter_interval() const;

  Collector& collector_;
  const WatchOptions options_;
  const JobOf job_of_;
  MainProcesses main_processes_;
  IncidentWatch failures_;
  std::map<JobKey, Watched> jobs_;
  Time next_reading_;
  // Looks that nothing has asked for may take five seconds at once, and a hundredth of the time after that.
  Budget budget_{std::chrono::seconds(5), 100};
  std::weak_ptr<Profiler> profiler_;  // there is one at a time
  Looker looker_;                     // only its thread takes looks
  std::optional<WorkQueue> work_;     // started at the first look; last, so that its tasks end before what they use
};

}  // namespace tracegpu
