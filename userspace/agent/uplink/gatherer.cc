#include "agent/uplink/gatherer.h"

namespace tracegpu {
namespace {

// Two pods of one job are looked at together, and each has a recording of its own.
std::vector<Event> looks_at(const DueJob& job, const std::vector<Event>& looks) {
  std::set<Pid> pids;
  job.history.for_each_from(0, [&](const Event& event) {
    const auto* forked = std::get_if<Forked>(&event.what);
    pids.insert(forked != nullptr ? forked->child : event.pid);
  });
  std::vector<Event> own;
  std::ranges::copy_if(looks, std::back_inserter(own), [&](const Event& event) { return pids.contains(event.pid); });
  return own;
}

}  // namespace

std::future<Gatherer::Recordings> Gatherer::request(EvidenceRequest request) {
  const auto task = std::make_shared<Task>(Task{std::move(request)});
  const std::lock_guard lock(mutex_);
  if (!stopped_) requested_.push_back(task);
  return task->result.get_future();
}

void Gatherer::stop() {
  for (const auto& task : active_) {
    if (task->looking) task->looking->cut_short();
  }
  active_.clear();
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  requested_.clear();
}

bool Gatherer::look(Task& task, Collector& collector, const Jobs& jobs, std::vector<Event>& events) {
  const EvidenceRequest& request = task.request;
  if (task.looks || !request.look) return true;
  if (!task.looking) {
    task.looking = std::make_unique<LastLooks>(
        collector, *request.look, request.span, true,
        [&jobs, &request](Pid pid) { return jobs.is_part_of(pid, request.owner, request.key); });
  }
  std::vector<Event> found;
  if (task.looking->advance(found)) {
    task.looks = request.look == LookReason::asked ? task.looking->cuda_logs() : std::vector<Event>();
    task.holds = collector.take_holds();
  }
  // All that comes with the last step is the look's, and what comes earlier is news of the job.
  std::ranges::move(found, std::back_inserter(task.looks ? *task.looks : events));
  return task.looks.has_value();
}

std::vector<Event> Gatherer::advance(Collector& collector, Jobs& jobs, IncidentKeeper& keeper) {
  {
    const std::lock_guard lock(mutex_);
    active_.splice(active_.end(), requested_);
  }
  std::vector<Event> events;
  std::erase_if(active_, [&](const std::shared_ptr<Task>& task) {
    const EvidenceRequest& request = task->request;
    if (!look(*task, collector, jobs, events)) return false;
    auto parts = jobs.evidence_of(request.owner, request.key, Clock::now());
    if (!parts) return false;
    task->looking.reset();
    keeper.post(request.owner, [task, parts = std::move(*parts)](const JobExaminer& examiner) {
      try {
        Recordings recordings;
        for (const DueJob& part : parts)
          recordings.push_back(
              examiner.evidence(part, looks_at(part, task->looks.value_or(std::vector<Event>())), task->request.since));
        task->result.set_value(std::move(recordings));
      } catch (const std::exception&) {
        task->result.set_exception(std::current_exception());
      }
    });
    return true;
  });
  return events;
}

}  // namespace tracegpu
