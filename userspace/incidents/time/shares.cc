#include "incidents/time/shares.h"

#include <algorithm>
#include <set>

#include "incidents/waits/frames.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

void count_shares(RankTime& rank) {
  const auto share = [&](Use use) -> double& { return rank.shares[static_cast<std::size_t>(use)]; };
  for (const UseSample& sample : rank.samples) share(sample.own.use) += 1.0 / static_cast<double>(rank.samples.size());
  // A thread that is ready to run looks the same to a sample whether or not it has a CPU.
  const double ready = rank.share_of(rank.usage().cpu_ns) + rank.share_of(rank.usage().queued_ns);
  const double queued = ready > 0 ? rank.share_of(rank.usage().queued_ns) / ready : 0;
  for (const Use use : {Use::runs, Use::collector}) {
    share(Use::cpu) += share(use) * queued;
    share(use) *= 1 - queued;
  }
}

bool communicates(const Timeline& timeline, const Process& process) {
  const auto serves_collectives = [&](const ThreadLook& thread) {
    const Stack* stack = timeline.stack(thread.snapshot.stack);
    return stack != nullptr && runs(*stack, Role::communicates);
  };
  return process.profile->communicates ||
         (!process.looks.empty() && std::ranges::any_of(process.looks.back()->threads, serves_collectives));
}

// The next of the user's functions out from its site, or null.
const Frame* caller_of(const Spot& spot) {
  const std::vector<const Frame*> frames = users_frames(*spot.stack);
  const auto site = std::ranges::find(frames, spot.site);
  return frames.end() - site > 1 && site[1]->function != "<module>" ? site[1] : nullptr;
}

double share_of_busy_workers(const RankTime& rank, const std::map<const Process*, std::vector<UseSample>>& samples) {
  double all = 0, busy = 0;
  for (const Process* child : rank.timeline->children_of(*rank.process)) {
    const auto theirs = samples.find(child);
    for (const UseSample& sample : theirs != samples.end() ? std::span(theirs->second) : std::span<const UseSample>()) {
      if (!runs(*sample.own.stack, Role::worker_start)) continue;
      all++;
      if (sample.own.use != Use::threads) busy++;
    }
  }
  return all > 0 ? busy / all : 0;
}

bool takes_part(const RankTime& rank) { return rank.share(Use::ranks) > 0 || rank.communicates; }

// A wrapper and the workers of a loader have a rank's number too. The process with the highest standing is the rank.
auto standing_of(const RankTime& rank) {
  const bool is_worker = runs(*rank.samples.back().own.stack, Role::worker_start);
  return std::tuple(rank.share(Use::ranks) > 0, takes_part(rank),
                    rank.share_of(rank.usage().cpu_ns) > 0.002 && !is_worker, rank.usage().cpu_ns);
}

JobTime job_of_ranks(std::vector<RankTime> ranks) {
  JobTime job{std::move(ranks)};
  std::size_t size = 0;
  for (const RankTime& rank : job.ranks) {
    job.spans_hosts = job.spans_hosts || rank.timeline != job.ranks[0].timeline;
    if (rank.process->program.rank)
      size = std::max<std::size_t>(size, std::max(rank.process->program.placing.world_size.value_or(0), 0));
  }
  job.unseen = size - std::min(size, job.ranks.size());
  return job;
}

}  // namespace

std::vector<JobTime> time_of_jobs(std::span<const Timeline* const> hosts) {
  constexpr std::size_t fewest_samples = 20;
  // Profiles that lie further apart than this may be of different phases of the job.
  constexpr Duration furthest_apart = 2min;
  std::map<RankGroup, std::map<int, RankTime>> groups;
  std::optional<RankTime> busiest;
  std::optional<WallTime> first;
  for (const Timeline* host : hosts) {
    const auto all = samples_in(*host);
    for (const auto& [process, samples] : all) {
      if (samples.size() < fewest_samples) continue;
      first = first.value_or(samples[0].time);
      if (std::chrono::abs(samples[0].time - *first) > furthest_apart) continue;
      RankTime each{host, process, samples};
      each.workers_busy = share_of_busy_workers(each, all);
      each.communicates = communicates(*host, *process);
      count_shares(each);
      const std::optional<int> rank = process->program.rank;
      if (!rank && !takes_part(each)) {
        if (!busiest || standing_of(*busiest) < standing_of(each)) busiest = std::move(each);
        continue;
      }
      RankTime& known = groups[rank ? RankGroup{job_of(process->program), {}} : RankGroup{{}, process->parent}]
                              [rank.value_or(number(process->pid()))];
      if (known.process == nullptr || standing_of(known) < standing_of(each)) known = std::move(each);
    }
  }
  std::vector<JobTime> jobs;
  for (auto& [group, members] : groups) {
    std::vector<RankTime> ranks;
    for (auto& [number, rank] : members) ranks.push_back(std::move(rank));
    // A launcher may have a rank of its own, and mpirun runs the libraries of the ranks that it starts.
    const auto launches = [&](const RankTime& each) {
      return each.share(Use::ranks) == 0 &&
             std::ranges::any_of(each.timeline->children_of(*each.process), [&](const Process* child) {
               return child->program.rank && child->program.rank != each.process->program.rank;
             });
    };
    if (!std::ranges::all_of(ranks, launches)) jobs.push_back(job_of_ranks(std::move(ranks)));
  }
  if (jobs.empty() && busiest) jobs.push_back(job_of_ranks({std::move(*busiest)}));
  return jobs;
}

std::string object_of(const Spot& spot) {
  if (spot.state->files.empty()) return spot.state->thread.wait.path;
  const OpenFile& file = spot.state->files[0];
  return file.socket ? file.socket->peer : file.kind == OpenKind::file ? file.name : "";
}

std::vector<Habit> habits_of(const std::vector<Spot>& spots) {
  std::map<std::tuple<Use, std::string, std::string>, Habit> found;
  std::map<const Habit*, std::pair<double, const Frame*>> most;
  std::map<std::pair<const Habit*, std::string>, double> by_caller;
  for (const Spot& spot : spots) {
    const Frame site = spot.site != nullptr ? *spot.site : Frame();
    Habit& habit =
        found.try_emplace({spot.use, site.function, site.file.empty() ? site.module : site.file}, Habit{spot})
            .first->second;
    habit.share += 1.0 / static_cast<double>(spots.size());
    habit.object_varies = habit.object_varies || object_of(spot) != object_of(habit.example);
    if (const Frame* caller = caller_of(spot)) {
      const double share = by_caller[{&habit, caller->function}] += 1.0 / static_cast<double>(spots.size());
      if (share > most[&habit].first) most[&habit] = {share, caller};
    }
  }
  std::vector<Habit> habits;
  for (auto& [key, habit] : found) {
    if (most[&habit].first > habit.share * 0.6) habit.caller = most[&habit].second;
    habits.push_back(habit);
  }
  std::ranges::stable_sort(habits, std::greater(), &Habit::share);
  return habits;
}

}  // namespace tracegpu
