#include "agent/jobs/jobs.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "timeline/cuda/codes.h"
#include "timeline/cuda/xid.h"
#include "timeline/labels.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// An incident waits this long for the deaths that follow it.
constexpr Duration settle_time = 1s;
// Apptainer kills the daemon that serves an image a second after the job has ended, and its names are then lost.
constexpr Duration settle_time_in_image = 200ms;
constexpr Duration window_age = 10min;
constexpr Duration loop_interval = 10s;
constexpr std::size_t most_exec_events = 64;

bool is_interactive_shell(const Program& program) {
  const auto names_a_script = [](const std::string& word) {
    return !word.starts_with('-') || (!word.starts_with("--") && word.find_first_of("cs") != std::string::npos);
  };
  return !program.arguments.empty() && is_known_as(Role::shell, base_name(program.path)) &&
         std::none_of(program.arguments.begin() + 1, program.arguments.end(), names_a_script);
}

bool may_end_its_process(const ExceptionSeen& seen) {
  const auto is_error = [](const PythonException& each) {
    return each.type != "SystemExit" && each.type != "KeyboardInterrupt";
  };
  return (seen.occasion == Occasion::uncaught || seen.occasion == Occasion::exit_call) &&
         std::ranges::any_of(seen.chain, is_error);
}

// The examiner has the last word, since only the whole job shows which of these is a launcher.
bool may_be_of_gpu_job(const Program& program) { return program.rank || !program.placing.source.empty(); }

}  // namespace

bool kill_is_incident(Kills kills, bool by_oom_killer, bool of_gpu_job) {
  return by_oom_killer || kills == Kills::all || (kills == Kills::jobs && of_gpu_job);
}

Jobs::Identity Jobs::identity_of(const Program& program) {
  const Labels labels = labels_of(program);
  Identity identity{owner_of(program), labels.container + labels.slurm_job, {}};
  if (identity.workload.empty()) identity.cgroup = base_name(program.cgroup);
  return identity;
}

Jobs::JobPointer Jobs::job_for(const Identity& identity, const JobPointer& relatives, Time time) {
  if (relatives && relatives->identity == identity) return relatives;
  if (const auto known = by_workload_.find(identity); known != by_workload_.end()) return known->second;
  auto job = std::make_shared<Job>(Job{identity, time, losses_.of_anyone()});
  jobs_.insert(job);
  if (!identity.workload.empty()) by_workload_[identity] = job;
  return job;
}

Jobs::Member& Jobs::admit(Pid pid, Member member) {
  member.job->members++;
  member.has_lost = losses_.claim(pid, member.job->own_losses);
  dismiss(pid);  // an earlier holder of the pid, whose exit was lost
  return members_[pid] = std::move(member);
}

void Jobs::note_program(Member& member, const Program& program, Time started) {
  constexpr std::size_t most_keys = 64;
  member.running = ledger_.enter(program, started);
  member.of_gpu_job = may_be_of_gpu_job(program);
  const std::string key = key_of_job(program, host_);
  Job& job = *member.job;
  member.holding = key.empty() ? nullptr : ledger_.holdings().enter(&job, key, program, started);
  if (key.empty()) return;
  job.has_ranks = job.has_ranks || program.rank;
  if (std::ranges::count(job.keys, key) == 0) job.keys.push_back(key);
  if (job.keys.size() > most_keys) job.keys.pop_front();
}

void Jobs::dismiss(Pid pid) {
  if (const auto member = members_.extract(pid)) leave(member.mapped().job);
}

void Jobs::leave(const JobPointer& job) {
  if (--job->members > 0) return;
  by_workload_.erase(job->identity);
  jobs_.erase(job);
  if (!job->due) bytes_ -= job->history.bytes();
  if (job->has_ranks) just_ended_.emplace_back(Clock::now(), job);
}

void Jobs::add(const JobPointer& job, Event event) {
  if (job->batch.empty()) touched_.push_back(job);
  job->batch.push_back(std::move(event));
}

void Jobs::release_exec(Member& member) {
  for (Event& event : std::exchange(member.exec, {})) add(member.job, std::move(event));
}

void Jobs::make_due(const JobPointer& job, Time noticed, Duration wait) {
  if (!due_.insert(job).second) return;
  job->due = noticed + wait;
  job->noticed = noticed;
  job->work = ledger_.begin_work(job->identity.owner, noticed);
}

void Jobs::take(std::vector<Event> events, FileHolds holds) {
  std::multimap<Pid, FileHold> by_pid;
  for (FileHold& hold : holds) by_pid.emplace(hold.pid, std::move(hold));
  for (Event& event : events) route(std::move(event), by_pid);
  for (const JobPointer& job : std::exchange(touched_, {})) {
    if (job->members == 0 && !job->due) continue;
    bytes_ -= job->history.bytes();
    job->history.append(std::exchange(job->batch, {}));
    bytes_ += job->history.bytes();
  }
}

void Jobs::route(Event event, std::multimap<Pid, FileHold>& holds) {
  if (const auto* lost = std::get_if<Lost>(&event.what)) {
    losses_.add(*lost, event.time);
    for (const Lost::Share& share : lost->shares) {
      if (const auto member = members_.find(share.pid); member != members_.end()) {
        losses_.claim(share.pid, member->second.job->own_losses);
        member->second.has_lost = true;
      }
    }
    return;
  }
  if (const auto* xid = std::get_if<GpuXid>(&event.what)) return apply_xid(xids_, *xid);
  const bool noticed = watch_.notice(event);
  if (std::holds_alternative<Forked>(event.what)) return on_fork(std::move(event));
  if (std::holds_alternative<ProcessFound>(event.what)) return on_found(std::move(event));

  auto known = members_.find(event.pid);
  if (known == members_.end()) {
    // Its start was lost. Its failure is still worth having, but whose it is cannot be known, so it is root's.
    if (!noticed && !std::holds_alternative<Fault>(event.what) && !std::holds_alternative<OomKill>(event.what) &&
        !std::holds_alternative<MemoryCleared>(event.what))
      return;
    admit(event.pid, {.job = job_for({}, nullptr, event.time), .started = event.time, .inner_pid = event.pid});
    known = members_.find(event.pid);
  }
  Member& member = known->second;
  if (std::holds_alternative<ThreadSeen>(event.what) || std::holds_alternative<Looked>(event.what) ||
      std::holds_alternative<Profiled>(event.what) || std::holds_alternative<ProcessExited>(event.what)) {
    while (auto hold = holds.extract(event.pid)) member.job->held.add(std::move(hold.mapped()));
  }
  if (std::holds_alternative<CudaRecorder>(event.what)) member.of_gpu_job = member.job->uses_gpu = true;
  if (std::holds_alternative<RankSet>(event.what)) member.of_gpu_job = true;
  if (const auto* seen = std::get_if<ExceptionSeen>(&event.what); seen != nullptr && may_end_its_process(*seen))
    member.job->raised = event.time;
  member.oom_killed = member.oom_killed || std::holds_alternative<OomKill>(event.what);
  member.faulted = member.faulted || std::holds_alternative<Fault>(event.what);

  if (std::holds_alternative<Executed>(event.what)) return on_exec(member, std::move(event));
  if (std::holds_alternative<ProcessExited>(event.what)) return on_exit(member, std::move(event), noticed);
  const Time time = event.time;
  if (noticed) make_due(member.job, time, settle_time);
  if (member.exec.empty() && !std::holds_alternative<MemoryCleared>(event.what))
    return add(member.job, std::move(event));
  member.exec.push_back(std::move(event));
  if (member.exec.size() < most_exec_events && !noticed) return;
  // The record of the exec was lost, and with it who may read the rest.
  const Event& first = member.exec.front();
  on_exec(member, {first.time, first.pid, leader_of(first.pid), Executed{.program = {.privileged = true}}});
  if (noticed) make_due(member.job, time, Clock::now() - time + settle_time);
}

void Jobs::on_fork(Event event) {
  const auto& forked = std::get<Forked>(event.what);
  Member child{.started = forked.origin.started, .inner_pid = forked.inner_pid, .parent = forked.parent};
  if (const auto creator = members_.find(event.pid); creator != members_.end()) {
    child.job = creator->second.job;
    child.running = creator->second.running;
    child.holding = creator->second.holding;
    child.starts_jobs = creator->second.starts_jobs;
    child.of_gpu_job = creator->second.of_gpu_job;
  } else {
    child.job = job_for({}, nullptr, event.time);
  }
  const JobPointer job = admit(forked.child, std::move(child)).job;
  add(job, std::move(event));
}

void Jobs::on_found(Event event) {
  const auto& found = std::get<ProcessFound>(event.what);
  // After a loss, /proc is read again for processes that are known.
  if (const auto known = members_.find(event.pid); known != members_.end() && known->second.started == found.started)
    return;
  const auto parent = members_.find(found.parent);
  const bool joins_parent = parent != members_.end() && !parent->second.starts_jobs;
  const JobPointer job = job_for(identity_of(found.program), joins_parent ? parent->second.job : nullptr, event.time);
  Member& member = admit(event.pid, {.job = job,
                                     .started = found.started,
                                     .inner_pid = found.inner_pid,
                                     .parent = found.parent,
                                     .starts_jobs = event.pid == Pid{1} || is_interactive_shell(found.program)});
  note_program(member, found.program, found.started);
  add(job, std::move(event));
}

void Jobs::on_exec(Member& member, Event event) {
  const auto& executed = std::get<Executed>(event.what);
  const Time began = member.exec.empty() ? event.time : member.exec.front().time;
  const JobPointer job = job_for(identity_of(executed.program), member.starts_jobs ? nullptr : member.job, began);
  if (job != member.job) {
    const JobPointer former = std::exchange(member.job, job);
    const auto parent = members_.find(member.parent);
    if (parent != members_.end() && parent->second.job == former) {
      member.parents_job = former;
    } else {
      add(former, {began, event.pid, event.tid, ProcessExited{executed.name, std::nullopt}});
    }
    // A loss is dated early, so it may be of the new program.
    if (std::exchange(member.has_lost, false))
      job->own_losses.insert(former->own_losses.begin(), former->own_losses.end());
    job->members++;
    leave(former);
    add(job, {began, event.pid, event.tid,
              ProcessFound{member.started, member.inner_pid, member.parent, executed.name, executed.program}});
  }
  member.starts_jobs = event.pid == Pid{1} || is_interactive_shell(executed.program);
  note_program(member, executed.program, event.time);
  release_exec(member);
  add(job, std::move(event));
}

void Jobs::on_exit(Member& member, Event event, bool noticed) {
  const auto& exited = std::get<ProcessExited>(event.what);
  if (const JobPointer former = member.parents_job.lock(); former && former != member.job && former->members > 0)
    add(former, {event.time, event.pid, event.tid, ProcessExited{exited.name, exited.wait_status, true}});
  const bool routine = (exited.wait_status.value_or(0) & 0x7f) == SIGKILL && !member.faulted &&
                       !kill_is_incident(kills_, member.oom_killed, member.of_gpu_job);
  if (routine) routine_kills_++;
  const Pid pid = event.pid;
  // With no record of the exec, there is no telling who may read it.
  if (!member.exec.empty()) on_exec(member, {event.time, pid, event.tid, Executed{exited.name, {.privileged = true}}});
  Job& job = *member.job;
  const Duration wait = job.held.is_in_image(pid) ? settle_time_in_image : settle_time;
  // What a user or a container started has failed of an exception, whether or not it is a rank.
  const auto parent = members_.find(member.parent);
  const bool is_first = parent == members_.end() || parent->second.job != member.job || parent->second.starts_jobs;
  const bool raised = is_first && exited.wait_status.value_or(0) != 0 && job.raised && event.time - *job.raised < 1min;
  if ((noticed && !routine) || raised) make_due(member.job, event.time, wait);
  if (!job.due) job.held.let_go(pid);
  add(member.job, std::move(event));
  dismiss(pid);
}

std::uint64_t Jobs::number_of_job(Pid pid) const {
  const auto member = members_.find(pid);
  if (member == members_.end()) return 0;
  // An address may be used again by a later job, but not with the same start.
  const Job& job = *member->second.job;
  return reinterpret_cast<std::uintptr_t>(&job) ^ static_cast<std::uint64_t>(job.started.time_since_epoch().count())
                                                      << 20;
}

Time Jobs::next_due() const {
  Time next = Time::max();
  for (const JobPointer& job : due_) next = std::min(next, job->due.value_or(next));
  return next;
}

bool Jobs::is_part_of(Pid pid, std::uint32_t owner, const std::string& key) const {
  const auto member = members_.find(pid);
  return member != members_.end() && member->second.job->is_part_of(owner, key);
}

std::optional<std::vector<DueJob>> Jobs::evidence_of(std::uint32_t owner, const std::string& key, Time now) {
  const auto is_wanted = [&](const JobPointer& job) { return job->is_part_of(owner, key); };
  if (std::ranges::any_of(due_, is_wanted)) return std::nullopt;
  std::vector<DueJob> parts;
  for (const JobPointer& job : jobs_) {
    if (is_wanted(job)) parts.push_back(copy_of(*job, now));
  }
  for (const auto& [ended, job] : just_ended_) {
    if (!is_wanted(job)) continue;
    job->history.append(std::exchange(job->batch, {}));
    parts.push_back(copy_of(*job, now));
  }
  return parts;
}

DueJob Jobs::copy_of(const Job& job, Time now) const {
  DueJob due{.owner = job.identity.owner,
             .started = job.started,
             .history = job.history.whole(),
             .bytes = job.history.bytes()};
  LossCounts losses = job.own_losses;
  for (const auto& [source, total] : *losses_.of_anyone()) {
    const auto earlier = job.earlier_losses->find(source);
    if (source != lost_cuda_calls || job.uses_gpu)
      losses[source] += total - (earlier == job.earlier_losses->end() ? 0 : earlier->second);
  }
  for (const auto& [source, count] : losses) {
    if (count > 0) due.host_events.push_back({.time = now, .what = Lost{source, count}});
  }
  for (const GpuXid& xid : xids_) {
    if (now - xid.last < window_age) due.host_events.push_back({.time = now, .what = xid});
  }
  return due;
}

DueJob Jobs::hand_over(Job& job, Time now, bool last) {
  if (!job.reported) job.reported = std::make_shared<Reported>();
  DueJob due = copy_of(job, now);
  due.holds = job.held.take();
  due.reported = job.reported;
  due.last = last;
  due.noticed = job.noticed;
  due.work = std::move(job.work);
  job.due.reset();
  if (job.members == 0) {
    bytes_ -= job.history.bytes();
  } else if (job.last_handed && now - *job.last_handed < loop_interval) {
    // Each hand-over replays the whole history, so that of a crash loop is kept short.
    trim(job, window_bytes_ / 16);
  }
  job.last_handed = now;
  return due;
}

std::vector<DueJob> Jobs::take_due(Time now, bool last) {
  std::vector<DueJob> due;
  for (auto next = due_.begin(); next != due_.end();) {
    Job& job = **next;
    // An incident must not leave the window before it has been handed over.
    const bool crowded = bytes_ > window_bytes_ && job.history.bytes() > window_bytes_ / 4;
    if (last || crowded || (job.members == 0 && !job.uses_gpu) || now >= job.due) {
      due.push_back(hand_over(job, now, last));
      next = due_.erase(next);
    } else {
      ++next;
    }
  }
  trim_all(now);
  forget_ended(now);
  if (now - last_let_go_ < settle_time) return due;
  last_let_go_ = now;
  for (const JobPointer& job : jobs_) {
    if (!job->due) job->held.let_go_of_old(now);
  }
  return due;
}

// They are outside the window, and may take a quarter as much again. The newest is kept whatever its size.
void Jobs::forget_ended(Time now) {
  constexpr std::size_t most_ended = 32;
  std::size_t bytes = 0;
  for (const auto& [ended, job] : just_ended_) {
    bytes += job->history.bytes();
    if (!job->due) job->held = {};
  }
  while (!just_ended_.empty() && (now - just_ended_.front().first > 2min || just_ended_.size() > most_ended ||
                                  (just_ended_.size() > 1 && bytes > window_bytes_ / 4))) {
    bytes -= just_ended_.front().second->history.bytes();
    just_ended_.pop_front();
  }
}

void Jobs::trim(Job& job, std::size_t bytes, Time oldest_kept) {
  bytes_ -= job.history.bytes();
  job.history.trim_to(bytes, oldest_kept);
  bytes_ += job.history.bytes();
}

void Jobs::trim_all(Time now) {
  const bool ages = now - last_aged_ >= window_age / 10;
  if (bytes_ <= window_bytes_ && !ages) return;
  if (ages) last_aged_ = now;
  std::vector<Job*> by_size;
  for (const JobPointer& job : jobs_) {
    if (!job->due) by_size.push_back(job.get());
  }
  std::ranges::sort(by_size, {}, [](const Job* job) { return job->history.bytes(); });
  // Each gets an equal share, and what the small ones leave goes to the large. The slack makes this rare.
  std::size_t room = window_bytes_ - window_bytes_ / 8;
  std::size_t left = by_size.size();
  const bool over = bytes_ > window_bytes_;
  for (Job* job : by_size) {
    trim(*job, over ? room / left-- : job->history.bytes(), ages ? now - window_age : Time{});
    room -= std::min(room, job->history.bytes());
  }
}

}  // namespace tracegpu
