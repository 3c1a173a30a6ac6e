#include "examine/watch/hang_watch.h"

#include <algorithm>
#include <csignal>
#include <thread>

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration sampling_time = 8s;

// The first look lets the second show which threads are busy.
JobSample take_profile(Looker& looker, Profiler& profiler, const LookOrder& order) {
  const JobSample first = take_look(looker, order, nullptr);
  std::this_thread::sleep_for(250ms);
  const JobSample second = take_look(looker, order, &first);
  profiler.sample(order.targets, second.job, Clock::now() + sampling_time);
  JobSample last = take_look(looker, order, &second);
  last.profiles = profiler.finish(order.targets, last.job);
  return last;
}

bool is_an_end(const Event& event) {
  if (const auto* exited = std::get_if<ProcessExited>(&event.what)) return exited->wait_status.value_or(0) != 0;
  if (const auto* seen = std::get_if<ExceptionSeen>(&event.what)) return seen->occasion == Occasion::uncaught;
  const auto* signal = std::get_if<Signal>(&event.what);
  return signal != nullptr && (signal->number == SIGTERM || signal->number == SIGKILL || signal->number == SIGABRT);
}

}  // namespace

Duration HangWatch::counter_interval() const {
  return std::clamp<Duration>(options_.hang_after.value_or(1h) / 4, 50ms, 1s);
}

Time HangWatch::next_due() const {
  if (std::ranges::any_of(jobs_, [](const auto& each) { return each.second.look.valid(); })) return Clock::now() + 20ms;
  return options_.without_ranks || main_processes_.any_rank() || !jobs_.empty() ? next_reading_ : Time::max();
}

void HangWatch::notice_failure(const Event& event, std::vector<Event>& events) {
  if (!failures_.notice(event) && !is_an_end(event)) return;
  for (auto& [id, job] : jobs_) {
    if (job.standstill.is_main_process(event.pid)) job.standstill.on_failure(event.time, events);
  }
}

std::vector<Event> HangWatch::pass(std::vector<Event> events) {
  std::vector<Event> own;
  for (std::size_t i = 0; i < events.size(); i++) {
    notice_failure(events[i], own);
    main_processes_.observe(events[i]);
    // A look goes ahead of the failure that calls for it, while its process still belongs to its job.
    events.insert(events.begin() + static_cast<std::ptrdiff_t>(i), own.begin(), own.end());
    i += std::exchange(own, {}).size();
  }
  for (auto& [id, job] : jobs_) {
    if (!job.look.valid() || job.look.wait_for(0s) != std::future_status::ready) continue;
    try {
      auto sample = job.look.get();
      budget_.spend(sample->took, sample->time);
      add_profile_events(sample->profiles, Clock::now(), events);
      if (!sample->profiles.empty()) continue;
      job.standstill.take(std::move(sample), job.has_ranks, events);
    } catch (const std::exception&) {
      // Memory ran out. The next look starts afresh.
    }
  }
  collector_.hold_files_of_looks(events);
  if (const Time now = Clock::now(); now >= next_reading_ && next_due() != Time::max()) read_counters(now, events);
  return events;
}

std::map<HangWatch::JobKey, HangWatch::Members> HangWatch::find_jobs() const {
  std::map<std::uint64_t, std::vector<Pid>> trees;
  for (const Pid pid : main_processes_.all()) trees[job_of_(pid)].push_back(pid);
  trees.erase(0);
  std::map<JobKey, Members> jobs;
  for (const auto& [tree, pids] : trees) {
    std::map<std::optional<JobId>, Members> found;
    for (const Pid pid : main_processes_.among(pids)) found[main_processes_.job_of(pid)].main.push_back(pid);
    for (auto& [id, members] : found) {
      if (!id && !options_.without_ranks) continue;
      std::ranges::copy_if(pids, std::back_inserter(members.all), [&, &own = id](Pid pid) {
        const auto theirs = main_processes_.job_of(pid);
        return theirs == own || !theirs || !found.contains(theirs);
      });
      jobs[{tree, id}] = std::move(members);
    }
  }
  return jobs;
}

void HangWatch::read_counters(Time now, std::vector<Event>& events) {
  next_reading_ = now + counter_interval();
  const std::map<JobKey, Members> found = find_jobs();
  std::erase_if(jobs_, [&](const auto& each) { return !found.contains(each.first); });
  for (const auto& [key, members] : found) {
    Watched& job = jobs_.try_emplace(key, Watched{{options_.hang_after, now}}).first->second;
    if (job.look.valid()) continue;
    job.has_ranks = key.second.has_value();
    std::map<Pid, Reading> counters;
    for (const Pid pid : members.main) {
      counters[pid] = read_schedule(pid, leader_of(pid));
      counters[pid].nccl_calls = collector_.nccl_calls(pid);
    }
    std::shared_ptr<Profiler> profiler;
    if (options_.slow_after && job.has_ranks && profiler_.expired() &&
        job.uneven.calls_for_samples(counters, now, *options_.slow_after))
      profiler_ = profiler = std::make_shared<Profiler>(sampling_time);
    if (!profiler && !job.standstill.wants_look(counters, now, budget_.left(now) < Duration{})) continue;

    const auto task = std::make_shared<std::packaged_task<std::shared_ptr<const JobSample>()>>(
        [this, profiler,
         order = LookOrder::prepare(collector_, members.all, job.standstill.is_due(now + counter_interval()), events),
         earlier = job.standstill.latest()]() mutable {
          return std::make_shared<const JobSample>(
              profiler ? take_profile(looker_, *std::exchange(profiler, nullptr), order)
                       : take_look(looker_, std::move(order), std::exchange(earlier, nullptr).get()));
        });
    job.look = task->get_future();
    if (!work_) work_.emplace();
    work_->post([task] { (*task)(); });
  }
}

}  // namespace tracegpu
