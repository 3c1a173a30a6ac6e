// How long the collector waits on a job's files. While it waits, it reads nobody's events.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "base/budget.h"
#include "capture/code/worker_process.h"

namespace tracegpu {

// A filesystem that has hung, or is very slow, is left alone for a while. A user can also make any number of slow
// filesystems, with FUSE. So each user has a budget for those, and past it loses only the names in their own reports.
class Patience {
 public:
  struct Route {
    std::uint32_t user = 0;
    std::uint64_t device = 0;
    bool by_path = false;  // which may lead through other filesystems, so a hang is not held against this one's files
    auto operator<=>(const Route&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  Patience() = default;
  ~Patience();
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;

  // 0 if the route is not to be tried.
  Duration limit_for(const Route& route, Time now);
  void note_answer(const Route& route, Duration waited, Time now);
  // The worker is kept, to learn when the filesystem is back.
  void note_hang(const Route& route, Duration waited, Time now, std::unique_ptr<WorkerProcess> stuck);
  // Whether a user's program may be what answers for this filesystem.
  void set_served_by_user(std::uint64_t device, bool is_served);

 private:
  struct Trouble {
    std::unique_ptr<WorkerProcess> stuck;
    Duration waited{};  // in slow calls
    Time last_slow;
    Time shunned_until;
  };

  void note_slowness(const Route& route, Duration waited, Time now);
  Budget& budget_of(std::uint32_t user);

  std::map<Route, Trouble> troubles_;
  std::map<std::uint32_t, Budget> budgets_;
  std::set<std::uint64_t> served_by_users_;
};

}  // namespace tracegpu
