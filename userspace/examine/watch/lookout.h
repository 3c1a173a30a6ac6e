// Watches jobs for standing still, in a trace and in the agent.
#pragma once

#include <functional>
#include <future>

#include "base/work_queue.h"
#include "examine/watch/principals.h"
#include "examine/watch/standstill.h"
#include "incidents/incident.h"

namespace tracegpu {

struct WatchOptions {
  std::optional<Duration> hang_after;  // with none, a standstill is told of only if its job then fails
  bool without_ranks = false;          // jobs that have none are watched too
};

// Once a second it reads two counters of each rank, which costs the job nothing. It looks at a job only when those
// stand still, or rarely. The collector's thread owns it, and the looks are taken on a thread of its own.
class Lookout {
 public:
  // Gives the same number, other than 0, for all the processes of one job.
  using JobOf = std::function<std::uint64_t(Pid)>;

  Lookout(Collector& collector, WatchOptions options, JobOf job_of)
      : collector_(collector), options_(options), job_of_(std::move(job_of)) {}
  // A look that is under way does not hold it up.
  ~Lookout() { looker_.give_up_at(Clock::now()); }
  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;

  // Takes the collector's events, and gives them back with its own among them.
  std::vector<Event> pass(std::vector<Event> events);
  // When `pass` should next be called. Time::max() if there is nothing to watch.
  Time next_due() const;

 private:
  struct Watched {
    Standstill standstill;
    bool has_ranks = false;
    std::future<std::shared_ptr<const Sighting>> look;
  };

  void notice_failure(const Event& event, std::vector<Event>& events);
  void take_pulse(Time now, std::vector<Event>& events);
  Duration pulse_interval() const;

  Collector& collector_;
  const WatchOptions options_;
  const JobOf job_of_;
  Principals principals_;
  IncidentWatch failures_;
  std::map<std::uint64_t, Watched> jobs_;
  Time next_pulse_;
  std::atomic<Time> looks_paid_until_{};
  Looker looker_;                  // only its thread takes looks
  std::optional<WorkQueue> work_;  // started at the first look; last, so that its tasks end before what they use
};

}  // namespace tracegpu
