#include "examine/watch/standstill.h"

#include <algorithm>

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A look at which ranks were waiting is kept this long after they have moved, since a rank moves in order to fail.
constexpr Duration standing_kept = 15s;

bool has_just_moved(const ThreadLook& thread) {
  const auto& readings = thread.readings;
  return readings.size() < 2 || has_moved(readings[readings.size() - 2], readings.back());
}

// More than a heartbeat does.
bool has_just_worked(const ThreadLook& thread) {
  if (thread.readings.size() < 2 || !has_just_moved(thread)) return false;
  const Reading& before = thread.readings[thread.readings.size() - 2];
  const Reading& now = thread.readings.back();
  return now.cpu_ns - before.cpu_ns > static_cast<std::uint64_t>((now.time - before.time).count()) / 50;
}

template <class Test>
bool any_thread(const JobSample& sample, Test test) {
  return std::ranges::any_of(sample.job.processes,
                             [&](const auto& each) { return std::ranges::any_of(each.second.threads, test); });
}

}  // namespace

Duration Standstill::longest_gap() const { return std::min<Duration>(hang_after_.value_or(1h) / 4, 2min); }

bool Standstill::is_due(Time now) const {
  if (!hang_after_ || looks_since_ < 1 || now - since_ < *hang_after_) return false;
  return !told_ || (stirred_ && now - *told_ >= retell_after_);
}

bool Standstill::wants_look(const std::map<Pid, Reading>& counters, Time now, bool thrifty) {
  bool any_asleep = false;
  bool any_quiet = false;
  bool all_counted = true;
  for (const auto& [pid, reading] : counters) {
    const auto before = counters_.find(pid);
    if (before == counters_.end() || before->second.nccl_calls != reading.nccl_calls) called_ = now;
    all_counted = all_counted && reading.nccl_calls != 0;
    if (before == counters_.end()) continue;
    const auto interval = static_cast<std::uint64_t>((reading.time - before->second.time).count());
    any_asleep = any_asleep || reading.cpu_ns == before->second.cpu_ns;
    any_quiet = any_quiet || reading.cpu_ns - before->second.cpu_ns < interval / 50;
  }
  // One that was standing and has been on a CPU since may have moved on, which the next failure must not find untold.
  const bool woke = standing_ && !standing_->moved && std::ranges::any_of(standing_->processes, [&](Pid pid) {
                      const auto look = latest_->job.processes.find(pid);
                      const auto now_read = counters.find(pid);
                      if (look == latest_->job.processes.end() || now_read == counters.end()) return false;
                      const Reading& last = look->second.threads.front().readings.back();
                      return last.run_state == RunState::waits && last.turns != now_read->second.turns;
                    });
  counters_ = counters;
  if (standing_ && standing_->moved && now - *standing_->moved > standing_kept) standing_.reset();

  // A rank that spins looks busy, and sites time out a collective after as little as a minute. So a busy job is
  // looked at rarely only while its calls of NCCL show progress. One that stands is looked at ever less often.
  Duration gap = longest_gap();
  if (!all_counted && !thrifty) gap = std::min<Duration>(gap, 20s);
  if ((any_quiet || (all_counted && now - called_ >= 10s)) && !thrifty) gap = std::min<Duration>(gap, 4s);
  if ((any_asleep || standing_looks_ > 0) && !thrifty)
    gap = std::min<Duration>(longest_gap(), 500ms * (1 << std::min(standing_looks_, 8)));
  if (!woke && !is_due(now) && now - last_look_ < gap) return false;
  last_look_ = now;
  return true;
}

void Standstill::remember(std::vector<Pid> standing) {
  standing_looks_ = standing.empty() ? 0 : standing_looks_ + 1;
  // The first rank to time out must not cost us the look at which it was still waiting.
  if (standing_ && !std::ranges::includes(standing, standing_->processes)) {
    standing_->moved = standing_->moved.value_or(latest_->time);
    if (standing.size() < standing_->processes.size()) return;
  }
  if (standing.empty()) return;
  Time since;
  for (const Pid pid : standing) since = std::max(since, moved_[pid]);
  standing_ = {latest_, std::move(standing), looks_since_ > 0 ? since_ : since};
}

void Standstill::take(std::shared_ptr<const JobSample> sample, bool has_ranks, std::vector<Event>& events) {
  const Time before = latest_ ? latest_->time : began_;
  latest_ = std::move(sample);
  const Time now = latest_->time;
  std::vector<Pid> standing;
  std::optional<Time> moved;
  std::erase_if(moved_, [&](const auto& each) { return !counters_.contains(each.first); });
  for (const auto& [pid, reading] : counters_) {
    const auto look = latest_->job.processes.find(pid);
    if (look == latest_->job.processes.end()) continue;
    const ThreadLook& main = look->second.threads.front();
    if (has_just_moved(main)) {
      moved_[pid] = std::clamp(main.asleep_since.value_or(now), before, now);
      moved = std::max(moved.value_or(moved_[pid]), moved_[pid]);
    } else {
      standing.push_back(pid);
    }
  }
  if (standing.empty() || (!has_ranks && any_thread(*latest_, has_just_worked)))
    moved = std::max(moved.value_or(now), standing.empty() ? Time{} : now);
  if (moved) {
    if (told_ && !latest_->job.processes.empty()) {
      const Pid first = latest_->job.processes.begin()->first;
      events.push_back({now, first, leader_of(first), MovedAgain{since_, *moved}});
    }
    since_ = *moved;
    looks_since_ = 0;
    told_.reset();
  } else if (is_due(now)) {
    add_look_events(*latest_, LookReason::stall, since_, now, events);
    retell_after_ = told_ ? 2 * retell_after_ : *hang_after_;
    told_ = now;
    stirred_ = any_thread(*latest_, [](const ThreadLook& thread) {
      return std::ranges::adjacent_find(thread.readings, has_moved) != thread.readings.end();
    });
  } else {
    stirred_ = stirred_ || any_thread(*latest_, has_just_moved);
  }
  if (!moved) looks_since_++;
  if (has_ranks) remember(std::move(standing));
}

void Standstill::on_failure(Time now, std::vector<Event>& events) {
  const std::optional<Standing> standing = std::exchange(standing_, std::nullopt);
  if (!standing) return;
  add_look_events(*standing->sample, LookReason::ending, standing->since, now, events);
  const Pid first = standing->processes.front();
  if (standing->moved) events.push_back({now, first, leader_of(first), MovedAgain{standing->since, *standing->moved}});
}

}  // namespace tracegpu
