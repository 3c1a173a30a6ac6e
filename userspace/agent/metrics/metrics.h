// The agent's figures, in Prometheus's text format. Every label's value comes from a fixed list, and none from a job.
#pragma once

#include <map>
#include <mutex>

#include "agent/store/occurrence.h"
#include "agent/store/store.h"

namespace tracegpu {

// Any thread may call it, and none holds its lock for more than a few look-ups or one rendering.
class Metrics {
 public:
  Metrics(const Header& header, const StoreLimits& limits);

  void count_events(const std::vector<Event>& events);
  void count_incident(const Occurrence& occurrence);
  // For what the agent itself had to drop.
  void count_loss(std::string_view source, std::uint64_t count = 1);
  void set_store(const Store::Usage& usage);
  // Also shows that the collector's loop is running.
  void set_jobs(std::size_t jobs, std::size_t processes, std::uint64_t routine_kills);
  // None while the thread that saves incidents is waiting for one.
  void set_busy_since(std::optional<Time> since);
  // Changes the number of incidents that have been waiting to be examined since that time.
  void add_backlog(Time since, std::ptrdiff_t change);
  std::uint64_t backlog() const;
  // Of all sources, but for repeated signals.
  std::uint64_t losses() const;
  // Empty unless an incident has been kept waiting.
  std::string words_on_backlog() const;

  std::string text() const;
  // Empty while all is well.
  std::string ailment() const;

  enum class Name;

 private:
  double& series(Name name, const std::string& labels = {});
  void count_event(const Event& event);
  std::string ailment_unlocked() const;
  Duration longest_wait_unlocked() const;

  mutable std::mutex mutex_;
  std::map<Name, std::map<std::string, double>> values_;
  std::vector<GpuXid> xids_;  // with the totals that have been counted
  Time last_poll_ = Clock::now();
  std::optional<Time> busy_since_;
  std::map<Time, std::ptrdiff_t> waiting_;
  std::ptrdiff_t backlog_ = 0;
};

}  // namespace tracegpu
