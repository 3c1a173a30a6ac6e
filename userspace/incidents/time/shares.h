// Where the time of each rank of a job went.
#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "incidents/time/samples.h"
#include "incidents/waits/graph.h"

namespace tracegpu {

struct RankTime {
  const Timeline* timeline = nullptr;
  const Process* process = nullptr;
  std::vector<UseSample> samples;
  std::array<double, use_names.size()> shares{};  // of its main thread's time; they add up to 1

  double workers_busy = 0;    // the share of its worker processes' time in which they had work
  bool communicates = false;  // it has the threads or the communicators that collectives need

  double share(Use use) const { return shares[static_cast<std::size_t>(use)]; }
  const Usage& usage() const { return process->profile->usage; }
  Duration span() const { return std::max(process->profile->ended - process->profile->began, Duration(1)); }
  // A count of nanoseconds, as a share of the span.
  double share_of(std::uint64_t nanoseconds) const {
    return static_cast<double>(nanoseconds) / static_cast<double>(span().count());
  }
  // Whether that is how it waits for other ranks. With NCCL it does so on the GPU, mixed up with its own work there.
  bool is_waiting(Use use) const { return use == Use::ranks || (use == Use::gpu && communicates); }
  double waiting() const { return share(Use::ranks) + (is_waiting(Use::gpu) ? share(Use::gpu) : 0); }
};

// The ranks of one job that were sampled at about the same time. Where there are none, it has the busiest process.
struct JobTime {
  std::vector<RankTime> ranks;  // in order, and never none
  std::size_t unseen = 0;       // of its ranks
  bool spans_hosts = false;

  // Over all its ranks but `left_out`, which may be null. There must be one. Between two, it is the higher.
  template <class Value>
  double median(const RankTime* left_out, Value value) const {
    std::vector<double> values;
    for (const RankTime& rank : ranks) {
      if (&rank != left_out) values.push_back(static_cast<double>(std::invoke(value, rank)));
    }
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    return *middle;
  }
  double median_share(const RankTime* left_out, Use use) const {
    return median(left_out, [use](const RankTime& rank) { return rank.share(use); });
  }
};

std::vector<JobTime> time_of_jobs(std::span<const Timeline* const> hosts);

// The spots that are of one use and in one function.
struct Habit {
  Spot example;
  const Frame* caller = nullptr;  // of the function, if it mostly has the same
  double share = 0;               // of those that were counted
  bool object_varies = false;     // it waits for several files or peers there
};

// The commonest first.
std::vector<Habit> habits_of(const std::vector<Spot>& spots);
// The path or the peer that it waits for, or else nothing.
std::string object_of(const Spot& spot);

}  // namespace tracegpu
