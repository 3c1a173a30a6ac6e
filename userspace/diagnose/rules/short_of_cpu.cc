// A slow rank is ready to run, and gets no CPU.
//
// [cpu-throttled] The slow rank is stopped by its cgroup's CPU quota.
// [cpu-affinity] It is bound to fewer CPUs than the others, and to too few for its threads.
// [too-many-threads] It has more busy threads than the others, and too few CPUs for them.
// [cpu-neighbour] Processes outside the job take its CPUs.
// [waits-for-cpu] It waits for a CPU for another reason. This is a symptom.
#include "diagnose/rule_list.h"
#include "diagnose/slow_evidence.h"
#include "phrases/threads.h"

namespace tracegpu::rules {
namespace {

std::string cpus_in_words(const Usage& usage) {
  return (usage.cpus.size() == 1 ? "CPU " : "CPUs ") + ranges_of(usage.cpus);
}

bool is_throttled(const Usage& usage) { return usage.quota && usage.quota->throttled > usage.quota->periods / 4; }

Finding on_quota(const Slow& slow, const CpuQuota& quota) {
  Finding finding = finding_on_slow_rank(
      slow, "cpu-throttled",
      fmt::format("its cgroup's CPU quota stopped it in {} of {} periods", quota.throttled, quota.periods),
      fmt::format(
          "raise the CPU limit of its pod, container or job, or use fewer threads and workers. The cgroup {} allows "
          "{:.3g} CPUs.",
          quota.cgroup,
          static_cast<double>(quota.quota_us) / static_cast<double>(std::max<std::uint64_t>(quota.period_us, 1))),
      Confidence::observed);
  finding.blame = Blame::limit;
  return finding;
}

Finding on_neighbours(const Slow& slow) {
  const RankTime& rank = slow.rank();
  const Neighbours& neighbours = rank.usage().neighbours;
  Finding finding = finding_on_slow_rank(
      slow, "cpu-neighbour",
      fmt::format("processes outside the job take {} of its {}",
                  percent(rank.share_of(neighbours.cpu_ns) / static_cast<double>(rank.usage().cpus.size())),
                  cpus_in_words(rank.usage())),
      "end those processes if they are left over, or give this rank CPUs of its own.");
  finding.evidence.emplace_back(
      fmt::format("The busiest is {}, with {} of a CPU.",
                  neighbours.busiest != Pid{} ? process_name(neighbours.name, neighbours.busiest) : "another user's",
                  percent(rank.share_of(neighbours.busiest_ns))));
  return finding;
}

// With its workers.
std::size_t busy_threads_of(const RankTime& rank) {
  std::size_t count = rank.usage().busy_threads;
  for (const Process* child : rank.timeline->children_of(*rank.process))
    count += child->profile ? child->profile->usage.busy_threads : 0;
  return count;
}

Finding why_it_has_no_cpu(const Slow& slow) {
  const RankTime& rank = slow.rank();
  const Usage& usage = rank.usage();
  if (is_throttled(usage)) return on_quota(slow, *usage.quota);
  const auto cpus = static_cast<double>(usage.cpus.size());
  // Neighbours that all the ranks have do not explain why one is late.
  const auto taken = [](const RankTime& each) {
    return each.share_of(each.usage().neighbours.cpu_ns) /
           static_cast<double>(std::max<std::size_t>(each.usage().cpus.size(), 1));
  };
  if (cpus > 0 && taken(rank) > slow.job->median(&rank, taken) + 0.25) return on_neighbours(slow);

  const double usual_cpus = slow.job->median(&rank, [](const RankTime& each) { return each.usage().cpus.size(); });
  const double usual_threads = slow.job->median(&rank, busy_threads_of);
  const std::size_t threads = busy_threads_of(rank);
  std::vector<std::string> sharers;
  for (const RankTime& other : slow.job->ranks) {
    if (&other != &rank && other.timeline == rank.timeline && other.usage().cpus == usage.cpus)
      sharers.push_back(name_of(*slow.job, other));
  }
  const std::string crowd = fmt::format("{} for {}", count_of(threads, "busy thread"), cpus_in_words(usage));
  Finding finding;
  if (cpus > 0 && cpus < usual_cpus && threads + sharers.size() > usage.cpus.size()) {
    finding = finding_on_slow_rank(
        slow, "cpu-affinity",
        fmt::format("it is bound to {}, while the others may use {:.0f} CPUs each", cpus_in_words(usage), usual_cpus),
        "widen its affinity. Look at taskset, numactl, srun's --cpu-bind, mpirun's --bind-to and OMP_PROC_BIND.");
    finding.evidence.emplace_back(fmt::format(
        "It has {}{}.", crowd, sharers.empty() ? "" : fmt::format(", which it shares with {}", listed(sharers, 4))));
  } else if (cpus > 0 && threads > usage.cpus.size() && static_cast<double>(threads) >= usual_threads + 2) {
    finding = finding_on_slow_rank(
        slow, "too-many-threads", fmt::format("it has {}, while the others have {:.0f} each", crowd, usual_threads),
        "use fewer threads in it. Look at OMP_NUM_THREADS, torch.set_num_threads and the loader's num_workers.");
  } else {
    finding = finding_on_slow_rank(slow, "waits-for-cpu", "it is ready to run, and waits for a CPU",
                                   "see what else runs on its CPUs, with top.");
    finding.evidence.emplace_back(fmt::format(
        "It has {}. A CPU quota stopped it rarely or never, and other processes took little of its CPU time.", crowd));
    finding.symptom = true;
  }
  if (!finding.symptom) finding.blame = Blame::job;
  return finding;
}

}  // namespace

Verdict short_of_cpu(const Case& it) {
  const Slow& slow = slow_of(it);
  const Use use = slow.main_use();
  const Usage& usage = slow.rank().usage();
  // The thread that it waits for may be the one that gets no CPU, as when the holder of the GIL is preempted.
  const bool is_crowded =
      is_throttled(usage) ||
      (usage.busy_threads > 2 * usage.cpus.size() &&
       slow.rank().share_of(usage.all_cpu_ns) > 0.6 * static_cast<double>(std::max<std::size_t>(usage.cpus.size(), 2)));
  if (use != Use::cpu && !(is_crowded && (use == Use::gil || use == Use::threads))) return std::nullopt;
  Finding finding = why_it_has_no_cpu(slow);
  return finding.symptom && use != Use::cpu ? std::nullopt : Verdict(std::move(finding));
}

}  // namespace tracegpu::rules
