// Which of a fleet's jobs have processes on this host, for the uplink to pass on.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "agent/store/occurrence.h"

namespace tracegpu {

// The part of a fleet's job that one of the agent's jobs holds. A node with two pods of it has two.
struct JobHolding {
  std::uint64_t serial = 0;
  std::uint64_t version = 0;  // of its last change
  std::uint32_t owner = 0;
  std::string key;
  std::set<std::string> names;
  // Slurm ranks the launchers that it starts, so only the ranks of the largest world count.
  int world_size = 0;
  std::set<int> ranks;
  WallTime started;
  std::optional<WallTime> ended;
};

// Any thread may call it, and it must outlive the tokens that it gives out.
class Holdings {
 public:
  static constexpr std::size_t most_ended = 1024;

  // The holding lasts until the last copy of the last such token has gone. `job` tells the agent's jobs apart.
  std::shared_ptr<const void> enter(const void* job, const std::string& key, const Program& program, Time started);
  // Ends the waits of `changes_since`, because the store has a new incident or because the agent is stopping.
  void touch();

  struct Changes {
    std::uint64_t version = 0;  // to be passed to the next call
    std::uint64_t touches = 0;
    std::vector<JobHolding> holdings;
  };
  // The oldest changes after that version, once there is a later version or the time is up.
  Changes changes_since(std::uint64_t version, Duration patience) const;

 private:
  using Place = std::pair<const void*, std::string>;
  struct Running {
    JobHolding holding;
    std::size_t tokens = 0;
  };

  void leave(const Place& place);

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::uint64_t version_ = 1;
  std::uint64_t touches_ = 0;
  std::map<Place, Running> running_;
  std::deque<JobHolding> ended_;
};

}  // namespace tracegpu
