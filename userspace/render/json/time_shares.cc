#include "render/json/time_shares.h"

#include <cmath>

namespace tracegpu {
namespace {

double rounded_share(double share) { return std::round(share * 1000) / 1000; }

}  // namespace

Json time_shares_json(std::span<const Timeline* const> hosts) {
  Json ranks = Json::array();
  for (const JobTime& job : time_of_jobs(hosts)) {
    for (const RankTime& rank : job.ranks) {
      Json shares;
      for (std::size_t i = 0; i < use_names.size(); i++)
        shares[std::string(use_names[i])] = rounded_share(rank.shares[i]);
      const auto& gpu = rank.usage().gpu;
      ranks.push_back({{"host", rank.timeline->header().host},
                       {"pid", rank.process->pid()},
                       {"rank", or_null(rank.process->program.rank)},
                       {"samples", rank.samples.size()},
                       {"duration_s", seconds(rank.span())},
                       {"shares", std::move(shares)},
                       {"gpu", gpu ? Json{{"pci_address", gpu->pci_address},
                                          {"mhz", gpu->mhz},
                                          {"most_mhz", gpu->most_mhz},
                                          {"throttle_reasons", gpu->reasons}}
                                   : Json()}});
    }
  }
  return ranks;
}

Json slow_json(const Incident& incident) {
  const Slow* slow = std::get_if<Slow>(&incident.what);
  if (slow == nullptr) return {};
  return {{"delay", rounded_share(slow->straggler.delay)},
          {"use", use_name(slow->main_use())},
          {"ranks_compared", slow->job->ranks.size()}};
}

}  // namespace tracegpu
