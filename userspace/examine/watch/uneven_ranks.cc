#include "examine/watch/uneven_ranks.h"

#include <algorithm>
#include <cmath>

namespace tracegpu {

std::optional<Pid> UnevenRanks::odd_one(const std::map<Pid, Reading>& counters) const {
  constexpr double least_difference = 0.15;
  std::vector<std::pair<double, Pid>> ready, queued;
  for (const auto& [pid, now] : counters) {
    const auto before = earlier_.find(pid);
    if (before == earlier_.end() || now.time <= before->second.time) return std::nullopt;
    const auto span = static_cast<double>((now.time - before->second.time).count());
    queued.emplace_back(static_cast<double>(now.queued_ns - before->second.queued_ns) / span, pid);
    ready.emplace_back(static_cast<double>(now.cpu_ns - before->second.cpu_ns) / span + queued.back().first, pid);
  }
  if (ready.size() < 2) return std::nullopt;
  for (auto* shares : {&queued, &ready}) {
    std::ranges::sort(*shares);
    const std::size_t count = shares->size();
    if (shares->back().first - (*shares)[(count - 1) / 2].first >= least_difference) return shares->back().second;
    if ((*shares)[count / 2].first - shares->front().first >= least_difference) return shares->front().second;
  }
  return std::nullopt;
}

bool UnevenRanks::calls_for_samples(const std::map<Pid, Reading>& counters, Time now, Duration lasting) {
  constexpr int parts = 5;
  if (has_called_ || (!earlier_.empty() && now - since_ < lasting / parts)) return false;
  const std::optional<Pid> odd = odd_one(counters);
  times_ = !odd ? 0 : odd == odd_ ? times_ + 1 : 1;
  odd_ = odd;
  earlier_ = counters;
  since_ = now;
  return has_called_ = times_ == parts;
}

}  // namespace tracegpu
