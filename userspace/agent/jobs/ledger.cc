#include "agent/jobs/ledger.h"

#include <algorithm>

namespace tracegpu {

JobLedger::Token JobLedger::enter(const Program& program, Time started) {
  JobNames names(labels_of(program), program.job_id);
  if (names.empty()) return nullptr;
  const std::uint32_t uid = owner_of(program);
  const std::lock_guard lock(mutex_);
  Owner& owner = owners_[uid];
  const auto [entry, added] = owner.jobs.try_emplace(std::move(names));
  Seen& seen = entry->second;
  if (seen.running++ == 0 && !added) {
    owner.ended--;
    ended_--;
  }
  seen.from_its_start = seen.from_its_start && started >= started_;
  return {&entry->first, [this, uid](const JobNames* left) { leave(uid, *left); }};
}

void JobLedger::leave(std::uint32_t owner, const JobNames& names) {
  const std::lock_guard lock(mutex_);
  Seen& seen = owners_[owner].jobs.at(names);
  if (--seen.running > 0) return;
  seen.ended = Clock::now();
  owners_[owner].ended++;
  if (++ended_ > most_ended) forget_one();
}

// The oldest of the owner who has most, so that a user who runs many jobs makes only their own be forgotten.
void JobLedger::forget_one() {
  const auto largest = std::ranges::max_element(owners_, {}, [](const auto& each) { return each.second.ended; });
  Owner& owner = largest->second;
  const auto oldest = std::ranges::min_element(
      owner.jobs, {}, [](const auto& each) { return each.second.running > 0 ? Time::max() : each.second.ended; });
  owner.forgotten_until = oldest->second.ended;
  owner.jobs.erase(oldest);
  owner.ended--;
  ended_--;
  if (owner.jobs.empty()) owners_.erase(largest);
}

JobLedger::Token JobLedger::begin_work(std::uint32_t owner, Time time) {
  const std::lock_guard lock(mutex_);
  const auto work = work_.emplace(owner, time);
  return {&*work, [this, work](const void* /*entry*/) {
            const std::lock_guard later(mutex_);
            work_.erase(work);
          }};
}

void JobLedger::note_read_until(Time time) {
  const std::lock_guard lock(mutex_);
  read_until_ = time;
}

void JobLedger::note_incident(const Occurrence& occurrence) {
  holdings_.touch();
  const std::lock_guard lock(mutex_);
  const auto owner = owners_.find(occurrence.uid);
  if (owner == owners_.end()) return;
  const auto job = owner->second.jobs.find(occurrence.job());
  if (job != owner->second.jobs.end()) job->second.failed = true;
}

void JobLedger::note_unexamined(std::uint32_t owner, Time time) {
  const std::lock_guard lock(mutex_);
  const auto known = owners_.find(owner);
  if (known == owners_.end()) return;
  for (auto& [names, seen] : known->second.jobs) seen.unexamined |= seen.running > 0 || seen.ended >= time;
}

std::optional<JobStatus> JobLedger::status(std::uint32_t user, std::string_view job, Time asked) const {
  const std::lock_guard lock(mutex_);
  const auto may_see = [&](std::uint32_t owner) { return user == 0 || user == owner; };
  const auto is_busy = [&](std::uint32_t owner) {
    const auto oldest = work_.lower_bound({owner, Time::min()});
    return oldest != work_.end() && oldest->first == owner && oldest->second <= asked;
  };
  if (read_until_ < asked || is_busy(user)) return std::nullopt;
  JobState state = JobState::not_seen;
  bool from_its_start = true;
  Time known_since = started_;
  for (const auto& [uid, owner] : owners_) {
    if (!may_see(uid)) continue;
    known_since = std::max(known_since, owner.forgotten_until);
    for (const auto& [names, seen] : owner.jobs) {
      if (!names.answers_to(job)) continue;
      if (is_busy(uid)) return std::nullopt;
      state = std::max(state, seen.failed        ? JobState::failed
                              : seen.unexamined  ? JobState::unexamined
                              : seen.running > 0 ? JobState::running
                                                 : JobState::ended);
      from_its_start = from_its_start && seen.from_its_start;
    }
  }
  const auto ago = [](Time time) { return std::optional(Clock::now() - time); };
  if (state != JobState::not_seen) return JobStatus{state, from_its_start ? std::nullopt : ago(started_)};
  // With no job to go by, any owner's work may hold what is wanted.
  const auto matters = [&](const auto& work) { return may_see(work.first) && work.second <= asked; };
  if (std::ranges::any_of(work_, matters)) return std::nullopt;
  return JobStatus{state, ago(known_since)};
}

}  // namespace tracegpu
