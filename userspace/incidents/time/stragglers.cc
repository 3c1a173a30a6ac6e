#include "incidents/time/stragglers.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace tracegpu {
namespace {

// The job is then about 1.2 times as slow as it could be.
constexpr double least_delay = 0.15;

// A rank whose stacks could not be read would seem never to wait.
bool is_well_seen(const RankTime& rank) { return rank.samples.size() >= 40 && rank.share(Use::unknown) < 0.1; }

double waiting_in_third(const RankTime& rank, std::size_t third) {
  const std::size_t size = rank.samples.size() / 3;
  const auto waits = std::ranges::count_if(std::span(rank.samples).subspan(third * size, size),
                                           [&](const UseSample& each) { return rank.is_waiting(each.own.use); });
  return static_cast<double>(waits) / static_cast<double>(size);
}

// By how many standard errors this rank waits less than the mean of the others, in these thirds of the samples.
double lead_in_errors(const JobTime& job, const RankTime& rank, std::initializer_list<std::size_t> thirds) {
  const auto count = static_cast<double>(job.ranks.size());
  const auto parts = static_cast<double>(thirds.size());
  double own = 0, others = 0;
  for (const std::size_t third : thirds) {
    for (const RankTime& each : job.ranks) (&each == &rank ? own : others) += waiting_in_third(each, third) / parts;
  }
  others /= count - 1;
  const double mean = (own + others) / 2;
  const double samples = static_cast<double>(rank.samples.size()) * parts / 3;
  return others > own ? (others - own) / std::sqrt(mean * (1 - mean) / samples * count / (count - 1)) : 0;
}

std::optional<Straggler> rank_that_waits_least(const JobTime& job) {
  const RankTime& rank = *std::ranges::min_element(
      job.ranks, {}, [](const RankTime& each) { return is_well_seen(each) ? each.waiting() : 2; });
  Straggler found{.rank = static_cast<std::size_t>(&rank - job.ranks.data()),
                  .delay = job.median(&rank, &RankTime::waiting) - rank.waiting()};
  // Among n equal ranks, chance puts the lowest about sqrt(2 ln n) standard errors below the rest.
  const double by_chance = std::sqrt(2 * std::log(static_cast<double>(job.ranks.size())));
  if (!is_well_seen(rank) || found.delay < least_delay || lead_in_errors(job, rank, {0, 1, 2}) < by_chance + 2.2)
    return std::nullopt;
  // One pause must not make a slow rank, so the delay has to show in each third, and to stand without any one of them.
  for (std::size_t third = 0; third < 3; third++) {
    const auto waiting = [third](const RankTime& each) { return waiting_in_third(each, third); };
    found.lasts = found.lasts && job.median(&rank, waiting) - waiting(rank) > found.delay / 5 &&
                  lead_in_errors(job, rank, {(third + 1) % 3, (third + 2) % 3}) > 2.5;
  }
  return found;
}

std::optional<Straggler> rank_with_slow_gpu(const JobTime& job) {
  // An idle GPU lowers its clock too, and gives that as the only reason.
  constexpr std::uint64_t idle = 1;
  if (job.median_share(nullptr, Use::gpu) < 0.3 || !std::ranges::all_of(job.ranks, [](const RankTime& each) {
        return each.communicates && each.usage().gpu && each.usage().gpu->most_mhz != 0;
      }))
    return std::nullopt;
  const auto speed = [](const RankTime& each) { return 1.0 * each.usage().gpu->mhz / each.usage().gpu->most_mhz; };
  const RankTime& rank = *std::ranges::min_element(job.ranks, {}, speed);
  const double usual = job.median(&rank, speed);
  const double delay = usual > 0 ? (1 - speed(rank) / usual) * rank.share(Use::gpu) : 0;
  if (delay < least_delay || (rank.usage().gpu->reasons & ~idle) == 0) return std::nullopt;
  return Straggler{static_cast<std::size_t>(&rank - job.ranks.data()), Straggler::Sign::gpu_clock, delay};
}

// Calls it with each connection between two ranks, once for each end that was busy.
template <class Visit>
void for_each_connection(const JobTime& job, Visit visit) {
  // An address of the loopback is used again on every host.
  const auto key = [](const RankTime& rank, const std::string& own, const std::string& peer) {
    return std::tuple(own.starts_with("127.") ? rank.timeline : nullptr, own, peer);
  };
  std::map<std::tuple<const Timeline*, std::string, std::string>, const RankTime*> owners;
  for (const RankTime& rank : job.ranks) {
    for (const ConnectionUse& each : rank.usage().connections) owners[key(rank, each.local, each.peer)] = &rank;
  }
  for (const RankTime& rank : job.ranks) {
    for (const ConnectionUse& each : rank.usage().connections) {
      const auto other = owners.find(key(rank, each.peer, each.local));
      if (other != owners.end()) visit(rank, *other->second, each);
    }
  }
}

std::optional<Straggler> rank_with_lossy_link(const JobTime& job) {
  const double waiting = job.median_share(nullptr, Use::ranks);
  std::vector<std::uint64_t> counts(job.ranks.size());
  for_each_connection(job, [&](const RankTime& one, const RankTime& other, const ConnectionUse& connection) {
    for (const RankTime* end : {&one, &other}) counts[end - job.ranks.data()] += connection.retransmits;
  });
  const auto worst = static_cast<std::size_t>(std::ranges::max_element(counts) - counts.begin());
  const auto [own, others] = retransmits_around(job, job.ranks[worst]);
  // With no other connections to compare with, this may be what the network always does.
  if (waiting < 0.5 || own.again < 20 || own.share() < 0.01 || others.segments == 0 ||
      others.share() > own.share() / 10)
    return std::nullopt;
  return Straggler{worst, Straggler::Sign::retransmits, waiting};
}

}  // namespace

std::pair<Retransmits, Retransmits> retransmits_around(const JobTime& job, const RankTime& rank) {
  Retransmits own, others;
  for_each_connection(job, [&](const RankTime& one, const RankTime& other, const ConnectionUse& connection) {
    Retransmits& sum = &one == &rank || &other == &rank ? own : others;
    sum.segments += connection.segments;
    sum.again += connection.retransmits;
    if (&sum == &own && connection.retransmits > connection.segments / 200)
      own.peers.insert(&one == &rank ? &other : &one);
  });
  return {own, others};
}

bool loaders_set_the_pace(const JobTime& job) {
  const RankTime& hungriest =
      *std::ranges::max_element(job.ranks, {}, [](const RankTime& each) { return each.share(Use::loader); });
  return hungriest.share(Use::loader) >= least_delay &&
         job.median(&hungriest, &RankTime::workers_busy) > 1 - least_delay;
}

std::optional<Straggler> find_straggler(const JobTime& job) {
  if (job.ranks.size() < 2 || loaders_set_the_pace(job)) return std::nullopt;
  if (const auto found = rank_that_waits_least(job)) return found;
  const auto found = rank_with_lossy_link(job);
  return found ? found : rank_with_slow_gpu(job);
}

std::optional<Turns> find_turns(const JobTime& job) {
  Turns turns;
  std::map<const RankTime*, std::size_t> times_late;
  const std::vector<UseSample>& clock = job.ranks[0].samples;
  for (const UseSample& moment : clock) {
    std::vector<std::pair<const RankTime*, const UseSample*>> late;
    for (const RankTime& rank : job.ranks) {
      const auto after = std::ranges::upper_bound(rank.samples, moment.time, {}, &UseSample::time);
      const UseSample& sample = after == rank.samples.begin() ? *after : *std::prev(after);
      if (!rank.is_waiting(sample.own.use)) late.emplace_back(&rank, &sample);
    }
    if (late.empty() || 2 * late.size() > job.ranks.size()) continue;
    turns.share += 1.0 / static_cast<double>(clock.size());
    for (const auto& [rank, sample] : late) {
      times_late[rank]++;
      turns.late.push_back(sample->own);
    }
  }
  turns.ranks = times_late.size();
  const bool one_leads =
      std::ranges::any_of(times_late, [&](const auto& each) { return 4 * each.second > 3 * turns.late.size(); });
  return turns.share >= 0.3 && !one_leads ? std::optional(std::move(turns)) : std::nullopt;
}

}  // namespace tracegpu
