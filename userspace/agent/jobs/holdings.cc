#include "agent/jobs/holdings.h"

#include <algorithm>

namespace tracegpu {

std::shared_ptr<const void> Holdings::enter(const void* job, const std::string& key, const Program& program,
                                            Time started) {
  constexpr std::size_t most_names = 12, most_ranks = 512;
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = running_.try_emplace({job, key});
  entry->second.tokens++;
  JobHolding& holding = entry->second.holding;
  if (added)
    holding = {.serial = version_,
               .owner = owner_of(program),
               .key = key,
               .started = std::chrono::system_clock::now() - (Clock::now() - started)};
  bool is_news = added;
  for (const std::string& name : JobNames(labels_of(program), program.job_id).as_typed())
    is_news |= holding.names.size() < most_names && holding.names.insert(name).second;
  const int world_size = program.placing.world_size.value_or(0);
  if (program.rank && world_size >= holding.world_size) {
    if (std::exchange(holding.world_size, world_size) != world_size) holding.ranks.clear();
    is_news |= holding.ranks.size() < most_ranks && holding.ranks.insert(*program.rank).second;
  }
  if (is_news) {
    holding.version = ++version_;
    changed_.notify_all();
  }
  return {&entry->first, [this](const Place* place) { leave(*place); }};
}

void Holdings::leave(const Place& place) {
  const std::lock_guard lock(mutex_);
  const auto entry = running_.find(place);
  if (--entry->second.tokens > 0) return;
  JobHolding& holding = ended_.emplace_back(std::move(entry->second.holding));
  holding.ended = std::chrono::system_clock::now();
  holding.version = ++version_;
  running_.erase(entry);
  if (ended_.size() > most_ended) ended_.pop_front();
  changed_.notify_all();
}

void Holdings::touch() {
  const std::lock_guard lock(mutex_);
  version_++;
  touches_++;
  changed_.notify_all();
}

Holdings::Changes Holdings::changes_since(std::uint64_t version, Duration patience) const {
  constexpr std::size_t most_at_once = 32;
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return version_ != version; });
  std::map<std::uint64_t, const JobHolding*> changed;
  for (const auto& [place, running] : running_) changed[running.holding.version] = &running.holding;
  for (auto each = ended_.rbegin(); each != ended_.rend() && each->version > version; ++each)
    changed[each->version] = &*each;
  Changes changes{version_, touches_};
  for (auto each = changed.upper_bound(version); each != changed.end(); ++each) {
    if (changes.holdings.size() == most_at_once) {
      changes.version = changes.holdings.back().version;
      break;
    }
    changes.holdings.push_back(*each->second);
  }
  return changes;
}

}  // namespace tracegpu
