// Turns the agent's due jobs into incidents in the store, the log and the metrics.
#pragma once

#include <atomic>
#include "agent/jobs/job_examiner.h"
#include "agent/jobs/jobs.h"
#include "agent/log_stream.h"
#include "agent/metrics/metrics.h"
#include "agent/store/store.h"
#include "base/work_queue.h"

namespace tracegpu {

// The collector's thread posts to it. All that can be slow, from unwinding to a full disk, runs on a thread of its own.
class IncidentKeeper {
 public:
  IncidentKeeper(const AgentSettings& settings, Header header, Store& store, Metrics& metrics, JobLedger& ledger,
                 Unwind unwind);
  // Finishes what has been posted.
  ~IncidentKeeper();
  IncidentKeeper(const IncidentKeeper&) = delete;
  IncidentKeeper& operator=(const IncidentKeeper&) = delete;

  void post(DueJob job);
  // The agent is stopping. After `examine_until`, incidents are only counted in the store. After `count_until`, the
  // store is only told how many were left, which the next agent reports as a loss.
  void hurry(Time examine_until, Time count_until);
  // Runs the task on its thread, after the jobs of that owner that have been posted.
  void post(std::uint32_t owner, std::function<void(const JobExaminer&)> task) {
    work_->post([this, task = std::move(task)] { task(examiner_); }, 1, owner);
  }
  // Whether the job that is being examined holds up another user's.
  bool holds_up_others() const { return work_->holds_up_others(); }

 private:
  // `since` is when the job was posted.
  void begin(DueJob job, Time since);
  void step(const std::shared_ptr<JobExaminer::Progress>& progress, Time since);
  bool try_to(std::uint32_t owner, Time noticed, const std::function<void()>& examine);
  void lose_job(std::uint32_t owner, Time noticed);
  Time keep_up(bool idle);
  bool keep(const Occurrence& occurrence, std::string_view recording);
  void commit();

  Store& store_;
  Metrics& metrics_;
  JobLedger& ledger_;
  const std::unique_ptr<IncidentCommand> command_;  // null if there is none
  JobExaminer examiner_;
  LogStream log_;
  LogStream complaints_;
  std::vector<Occurrence> uncommitted_;
  std::vector<Store::Added> outcomes_;
  std::vector<JobLedger::Token> uncommitted_work_;
  std::string last_error_;
  Time last_commit_;
  std::atomic<Time> examine_until_ = Time::max();
  std::atomic<Time> count_until_ = Time::max();

  const std::size_t most_waiting_bytes_;
  std::optional<WorkQueue> work_;  // the owners of jobs take turns on it
};

}  // namespace tracegpu
