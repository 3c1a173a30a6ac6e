// The agent's side of the store: what is kept, and what gives way.
#pragma once

#include <map>

#include "agent/settings.h"
#include "agent/store/index.h"
#include "base/handles.h"

namespace tracegpu {

// One thread owns it. A failure to write is counted and returned, never thrown, and the counts go on in memory.
class Store {
 public:
  static constexpr std::size_t most_groups = 2048;
  static constexpr std::size_t most_recordings = 65536;  // which bounds the memory that their indexes take

  // Throws if `path` cannot be a store, or another agent has it.
  Store(const std::string& path, StoreLimits limits);

  // Whether one more recording of this signature is worth making. The first of each job that has a name always is.
  bool wants_sample(const Occurrence& occurrence) const;

  struct Added {
    std::uint64_t count = 0;  // of its signature
    std::string path;         // of its recording, if that was kept
    std::string error;
  };
  // With an empty `recording` it is only counted. It survives this process once `commit` has succeeded.
  Added add(Occurrence added, std::string_view recording);
  // Returns why it failed, and then may be tried again.
  std::string commit();
  void expire(WallTime now);

  // How many incidents are waiting to be examined. If this agent is killed, the next one finds that number.
  void note_backlog(std::uint64_t incidents);
  std::uint64_t earlier_backlog() const { return earlier_backlog_; }

  struct Usage {
    std::uint64_t bytes = 0;
    std::uint64_t recordings = 0;
    std::uint64_t evictions = 0;
    std::uint64_t errors = 0;
  };
  Usage usage() const;
  // What an operator should hear of, each once.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  using Key = std::pair<std::uint32_t, std::string>;
  using Indexes = std::map<Key, Index>;

  // What room is wanted for, which decides what may give way to it.
  enum class Need {
    repeat,
    commonplace_failure,
    failure,
  };

  void load();
  void drop_recording(Index& index, const Occurrence& occurrence);
  void drop_group(Indexes::iterator entry);
  bool evict_spare();
  Indexes::iterator choose_victim(const Key& needy, Need need, bool for_a_signature);
  bool make_room(std::uint64_t bytes, std::size_t recordings, const Key& needy, Need need);
  std::string save(const Key& key, Occurrence& occurrence, std::string_view recording, Need need);
  std::string failed(const std::string& why);

  const std::string path_;
  const StoreLimits limits_;
  Fd folder_;
  Fd lock_;  // its file holds the backlog
  std::uint64_t earlier_backlog_ = 0;
  std::uint64_t noted_backlog_ = 0;
  Indexes indexes_;
  std::uint64_t evictions_ = 0;
  std::uint64_t errors_ = 0;
  std::vector<std::string> warnings_;
  bool warned_of_access_ = false;
};

}  // namespace tracegpu
