// Makes recordings of a job because the fleet's hub has asked, and not because it has failed here.
#pragma once

#include <future>
#include <list>

#include "agent/jobs/incident_keeper.h"
#include "examine/watch/last_looks.h"

namespace tracegpu {

struct EvidenceRequest {
  std::uint32_t owner = 0;
  std::string key;
  WallTime since;  // incidents from before this are of another run
  std::optional<LookReason> look;
  Duration span{};  // of the looks
};

// Its looks stay out of the job's history, so they raise no incident on this host.
class Gatherer {
 public:
  using Recordings = std::vector<std::string>;

  // Any thread may call it. The future throws if the agent stops first.
  std::future<Recordings> request(EvidenceRequest request);

  // The collector's thread calls these two, once it has taken the collector's holds. The events that come back are the
  // jobs' own.
  std::vector<Event> advance(Collector& collector, Jobs& jobs, IncidentKeeper& keeper);
  Time next_due() const { return active_.empty() ? Time::max() : Clock::now() + std::chrono::milliseconds(20); }
  // Gives up every request, and takes no more.
  void stop();

 private:
  struct Task {
    EvidenceRequest request;
    std::promise<Recordings> result;
    std::unique_ptr<LastLooks> looking;
    std::optional<std::vector<Event>> looks;  // once they are all there
    FileHolds holds;
  };

  static bool look(Task& task, Collector& collector, const Jobs& jobs, std::vector<Event>& events);

  std::mutex mutex_;
  bool stopped_ = false;
  std::list<std::shared_ptr<Task>> requested_;
  std::list<std::shared_ptr<Task>> active_;  // the collector's thread owns these
};

}  // namespace tracegpu
