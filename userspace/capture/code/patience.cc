#include "capture/code/patience.h"

#include <sys/sysmacros.h>

#include <algorithm>

#include "capture/code/mounts.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_wait = 2s;
constexpr Duration shortest_wait = 250ms;
constexpr Duration slow_call = 100ms;
// A filesystem is shunned once its slow calls add up to this, with no minute's break among them.
constexpr Duration slow_allowance = 10s;
constexpr Duration shunning_time = 30s;
constexpr Budget users_budget{4s, 20};
constexpr Duration free_of_charge = 2ms;  // of each call
constexpr std::ptrdiff_t most_stuck_for_a_user = 16;

// Only root can mount a disk.
bool is_beyond_users(const Patience::Route& route) {
  return !route.by_path && (major(route.device) != 0 || is_root_filesystem(route.device));
}

}  // namespace

Patience::~Patience() {
  for (auto& [route, trouble] : troubles_) {
    if (trouble.stuck) trouble.stuck->abandon();
  }
}

Budget& Patience::budget_of(std::uint32_t user) { return budgets_.try_emplace(user, users_budget).first->second; }

Duration Patience::limit_for(const Route& route, Time now) {
  for (auto& [other, trouble] : troubles_) {
    if (trouble.stuck && trouble.stuck->channel().ready_within({})) trouble.stuck.reset();
  }
  std::erase_if(troubles_, [&](const auto& each) { return !each.second.stuck && now - each.second.last_slow > 60s; });
  std::erase_if(budgets_, [&](const auto& each) { return each.second.is_full(now); });
  const auto known = troubles_.find(route);
  if (known != troubles_.end() && (known->second.stuck || now < known->second.shunned_until)) return {};
  if (is_beyond_users(route)) return longest_wait;
  const auto is_theirs = [&](const auto& each) { return each.first.user == route.user && each.second.stuck; };
  const Duration left = std::min(budget_of(route.user).left(now), longest_wait);
  return left < shortest_wait || std::ranges::count_if(troubles_, is_theirs) >= most_stuck_for_a_user ? Duration{}
                                                                                                      : left;
}

void Patience::note_slowness(const Route& route, Duration waited, Time now) {
  if (waited < slow_call) return;
  Trouble& trouble = troubles_[route];
  trouble.last_slow = now;
  trouble.waited += waited;
  if (trouble.waited < slow_allowance) return;
  trouble.waited = {};
  trouble.shunned_until = now + shunning_time;
}

void Patience::note_answer(const Route& route, Duration waited, Time now) {
  // Any more is time for which we were stopped.
  waited = std::min(waited, longest_wait);
  note_slowness(route, waited, now);
  if (route.user != 0 && waited > free_of_charge && (route.by_path || served_by_users_.contains(route.device)))
    budget_of(route.user).spend(waited - free_of_charge, now);
}

void Patience::note_hang(const Route& route, Duration waited, Time now, std::unique_ptr<WorkerProcess> stuck) {
  note_slowness(route, waited, now);
  troubles_[route].stuck = std::move(stuck);
  if (route.user != 0) budget_of(route.user).spend(waited, now);
}

void Patience::set_served_by_user(std::uint64_t device, bool is_served) {
  if (is_served) {
    served_by_users_.insert(device);
  } else {
    served_by_users_.erase(device);
  }
}

}  // namespace tracegpu
