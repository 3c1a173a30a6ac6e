// Turns the agent's due jobs into incidents in the store, the log and the metrics.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "agent/jobs.h"
#include "agent/log_stream.h"
#include "agent/metrics.h"
#include "agent/store.h"
#include "cli/job_examiner.h"

namespace tracegpu {

// The collector's thread posts to it. All that can be slow, from unwinding to a full disk, runs on a thread of its own.
class IncidentKeeper {
 public:
  IncidentKeeper(const AgentSettings& settings, Header header, Store& store, Metrics& metrics);
  // Finishes what has been posted.
  ~IncidentKeeper();
  IncidentKeeper(const IncidentKeeper&) = delete;
  IncidentKeeper& operator=(const IncidentKeeper&) = delete;

  void post(DueJob job);

 private:
  void work();
  DueJob take_next();
  void keep(const Occurrence& occurrence, std::string_view recording);
  void commit();

  Store& store_;
  Metrics& metrics_;
  JobExaminer examiner_;
  LogStream log_;
  LogStream complaints_;
  std::vector<Occurrence> uncommitted_;
  std::vector<Store::Added> outcomes_;
  std::string last_error_;
  Time last_commit_;
  std::uint32_t last_owner_ = 0;

  const std::size_t most_waiting_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint32_t, std::deque<DueJob>> waiting_;  // by owner, who take turns
  std::size_t waiting_bytes_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace tracegpu
