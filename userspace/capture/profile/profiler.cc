#include "capture/profile/profiler.h"

#include <random>

#include "capture/detached_task.h"
#include "capture/profile/thread_sampler.h"
#include "capture/profile/usage.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

bool has_communicator(const LookTarget& target, const Look& look) {
  return target.nccl_calls != 0 || std::ranges::any_of(look.threads, [](const ThreadLook& thread) {
           return is_known_as(Role::serves_collectives, thread.name);
         });
}

// The main thread, and the busiest of those that it may wait for. These are places in the look.
std::vector<std::size_t> threads_to_sample(const Look& look) {
  constexpr std::size_t most = 4;
  std::multimap<std::uint64_t, std::size_t, std::greater<>> by_cpu;
  for (std::size_t i = 1; i < look.threads.size(); i++) {
    const ThreadLook& thread = look.threads[i];
    const auto& raw = thread.snapshot.stack.raw;
    const std::uint64_t cpu = thread.readings.back().cpu_ns - thread.readings.front().cpu_ns;
    const bool runs_python = raw && raw->python && !raw->python->frames.empty();
    if (cpu > 0 && (runs_python || is_known_as(Role::acts_for_main, thread.name))) by_cpu.emplace(cpu, i);
  }
  std::vector<std::size_t> chosen{0};
  for (const auto& [cpu, i] : by_cpu) {
    if (chosen.size() < most) chosen.push_back(i);
  }
  return chosen;
}

}  // namespace

class Profiler::Work {
 public:
  explicit Work(Duration span) : interval_(std::max<Duration>(span / 300, 40ms)) {}

  std::atomic<bool> stopped = false;

  void sample(const std::vector<LookTarget>& targets, const JobLook& looks, Time until,
              std::atomic<std::uint64_t>& reads) {
    // Each may hold 24 KiB of a stack.
    constexpr std::size_t most_states = 6000;
    if (!first_) first_.emplace(targets, looks);
    for (Time began = Clock::now(); began < until && !stopped && states_ < most_states; began = Clock::now()) {
      for (const LookTarget& target : targets) sample(target, looks.processes.at(target.pid), began, reads);
      rounds_++;
      // A fixed interval could keep in step with the job.
      const Duration rest =
          std::max(interval_, 2 * (Clock::now() - began)) * (50 + static_cast<int>(random_() % 101)) / 100;
      for (const Time next = std::min(began + rest, until); Clock::now() < next && !stopped; reads++)
        std::this_thread::sleep_until(std::min(next, Clock::now() + 100ms));
    }
  }

  Profiles finish(const std::vector<LookTarget>& targets, const JobLook& looks) {
    Profiles profiles;
    if (!first_) return profiles;
    const UsageCounts last(targets, looks);
    for (auto& [pid, each] : std::exchange(processes_, {})) {
      for (auto& [tid, thread] : each.threads) thread.collect();
      std::optional<Usage> usage = last.since(*first_, pid);
      if (!usage) continue;
      each.profile.began = first_->time();
      each.profile.ended = last.time();
      each.profile.usage = std::move(*usage);
      profiles[pid] = std::make_shared<const Profile>(std::move(each.profile));
    }
    return profiles;
  }

 private:
  struct Sampled {
    Profile profile;
    std::map<Tid, ThreadSampler> threads;
  };

  void sample(const LookTarget& target, const Look& look, Time time, std::atomic<std::uint64_t>& reads) {
    Sampled& each = processes_[target.pid];
    Profile& profile = each.profile;
    profile.communicates = profile.communicates || has_communicator(target, look);
    // A job has many more workers than ranks, and they only explain what the ranks show.
    if (look.forked && !profile.communicates && rounds_ % 4 != 0) return;
    Round round{time};
    states_ -= profile.states.size();
    for (const std::size_t i : threads_to_sample(look)) {
      const ThreadLook& thread = look.threads[i];
      round.states.push_back(each.threads[thread.tid].sample(target, target.tasks[i], thread, profile.states, reads));
    }
    states_ += profile.states.size();
    profile.rounds.push_back(std::move(round));
  }

  const Duration interval_;
  std::optional<UsageCounts> first_;
  std::map<Pid, Sampled> processes_;
  std::size_t rounds_ = 0;
  std::size_t states_ = 0;
  std::minstd_rand random_{std::random_device()()};
};

Profiler::Profiler(Duration span) : work_(std::make_shared<Work>(span)) {}

void Profiler::stop() { work_->stopped = true; }

template <class Step>
Profiles Profiler::run(const std::vector<LookTarget>& targets, const JobLook& looks, Step step) {
  if (is_stuck_) return {};
  std::vector<LookTarget> readable;
  std::ranges::copy_if(targets, std::back_inserter(readable),
                       [&](const LookTarget& target) { return looks.processes.at(target.pid).gap.empty(); });
  const auto task = std::make_shared<DetachedTask<Profiles>>(Profiles());
  task->start(
      [task, work = work_, readable, looks, step] { task->hand_in(step(*work, readable, looks, task->reads)); });
  is_stuck_ = !task->wait(std::atomic(Time::max()));
  task->take_future();
  if (is_stuck_) stop();
  return task->result();
}

void Profiler::sample(const std::vector<LookTarget>& targets, const JobLook& looks, Time until) {
  run(targets, looks, [until](Work& work, const auto& readable, const JobLook& job, auto& reads) {
    work.sample(readable, job, until, reads);
    return Profiles();
  });
}

Profiles Profiler::finish(const std::vector<LookTarget>& targets, const JobLook& looks) {
  return run(targets, looks, [](Work& work, const auto& readable, const JobLook& job, auto& /*reads*/) {
    return work.finish(readable, job);
  });
}

}  // namespace tracegpu
