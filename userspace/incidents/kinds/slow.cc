#include "incidents/kinds/slow.h"

#include "incidents/incident.h"

namespace tracegpu {

double Slow::extra(Use use) const {
  const auto on_cpu = [](const RankTime& each) { return each.share(Use::runs) + each.share(Use::collector); };
  // On a crowded host, more work brings more waiting for a CPU with it.
  const double crowding =
      job->median(&rank(), [&](const RankTime& each) { return each.share(Use::cpu) / std::max(on_cpu(each), 0.01); });
  if (use == Use::cpu) return rank().share(use) - on_cpu(rank()) * crowding;
  return (rank().share(use) - job->median_share(&rank(), use)) *
         (use == Use::runs || use == Use::collector ? 1 + crowding : 1);
}

Use Slow::main_use() const {
  if (straggler.sign != Straggler::Sign::waits_least)
    return straggler.sign == Straggler::Sign::gpu_clock ? Use::gpu : Use::ranks;
  Use most = Use::runs;
  for (std::size_t i = 0; i < use_names.size(); i++) {
    const auto use = static_cast<Use>(i);
    if (!rank().is_waiting(use) && extra(use) > extra(most)) most = use;
  }
  return most;
}

std::vector<std::string> Slow::signature_parts() const { return {std::string(use_name(main_use()))}; }

void find_slow_ranks(std::span<const Timeline* const> hosts, std::span<std::vector<Incident>* const> incidents) {
  std::set<JobId> hung;
  for (std::vector<Incident>* list : incidents) {
    std::erase_if(*list, [](const Incident& incident) { return incident.is<Slow>(); });
    for (const Incident& incident : *list) {
      const Hang* hang = std::get_if<Hang>(&incident.what);
      if (hang != nullptr && !hang->moved_again) hung.insert(job_of(incident.process->program));
    }
  }
  for (JobTime& job : time_of_jobs(hosts)) {
    const std::optional<Straggler> straggler = find_straggler(job);
    if (!straggler || !straggler->lasts) continue;
    const Process& process = *job.ranks[straggler->rank].process;
    if (hung.contains(job_of(process.program))) continue;
    const Time time = process.profile->began;
    std::vector<Incident>& list =
        *incidents[std::ranges::find(hosts, job.ranks[straggler->rank].timeline) - hosts.begin()];
    list.insert(std::ranges::upper_bound(list, time, {}, &Incident::time),
                {time, &process, process.thread(leader_of(process.pid()), time),
                 Slow{std::make_shared<const JobTime>(std::move(job)), *straggler}});
  }
}

}  // namespace tracegpu
