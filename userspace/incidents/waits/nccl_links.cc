// Waits for the GPU that NCCL's record explains. A stack cannot: the rank has long left the call that it is stuck on.
#include <algorithm>
#include <set>

#include "incidents/waits/links.h"
#include "timeline/cuda/collectives.h"

namespace tracegpu {
namespace {

class NcclLinker {
 public:
  explicit NcclLinker(WaitGraph& graph) : graph_(graph) {}

  void link(const std::vector<Communicator>& communicators) {
    for (const Communicator& communicator : communicators) {
      if (!link_mismatch(communicator)) link_ranks_behind(communicator);
      const bool is_whole =
          communicator.why_not_compared.empty() && communicator.size == std::ssize(communicator.ranks);
      for (const CommunicatorRank& rank : communicator.ranks) {
        if ((!is_whole || rank.may_replay) && is_live(rank)) in_doubt_.insert(rank.process);
      }
    }
    for (const std::size_t i : awaited_) settle_awaited(i);
    for (const Communicator& communicator : communicators) {
      for (const CommunicatorRank& rank : communicator.ranks) {
        const auto i = communicator.unseen_ranks.empty() ? std::nullopt : waiter_in_nccl(rank);
        if (i && at(*i).obstacle == Obstacle::gpu) at(*i).obstacle = Obstacle::missing_rank;
      }
    }
    if (linked_.empty()) compare_last_calls(communicators);
  }

 private:
  Waiter& at(std::size_t i) const { return graph_.waiters[i]; }

  // A watchdog aborts every communicator before it throws, which is after the look.
  bool is_live(const CommunicatorRank& rank) const {
    const auto main = graph_.main_of(*rank.process);
    return main && rank.state->ended.value_or(Time::max()) > at(*main).look->time;
  }

  // NCCL's own calls wait on the host, when they first connect to a peer.
  std::optional<std::size_t> waiter_in_nccl(const CommunicatorRank& rank) const {
    const RankThreads* threads = graph_.rank_of(*rank.process);
    if (threads == nullptr || !is_live(rank)) return std::nullopt;
    const Waiter& waiter = at(threads->waiter());
    const bool in_nccl = waiter.collective && find_frame(waiter.stack->frames, Role::busy_waits) != nullptr;
    return waiter.on_gpu || in_nccl ? threads->in_collective : std::nullopt;
  }

  // The first call that holds a rank up is the one that it is said to wait behind.
  void hold_behind(std::size_t i, QueuedCall call) {
    if (!linked_.insert(i).second) return;
    at(i).queued = std::move(call);
    at(i).unlink(Obstacle::missing_rank);
  }

  void wait_on(std::size_t i, std::size_t awaited, Link link = Link::probable) {
    Waiter& waiter = at(i);
    if (std::ranges::count(waiter.on, awaited) == 0) waiter.on.push_back(awaited);
    waiter.next = waiter.on.front();
    waiter.needs_all = true;
    waiter.link = link;
    waiter.obstacle = Obstacle::none;
    awaited_.insert(awaited);
  }

  // The first group is the largest, and waits for the others.
  using Sides = std::vector<std::vector<std::pair<std::size_t, const NcclCall*>>>;
  void link_sides(const Sides& sides, const std::string& what, Link link) {
    std::size_t awaited = 0;
    for (const auto& side : sides) {
      for (const auto& [i, call] : side)
        hold_behind(i, {call->operation, link == Link::guessed ? 0 : call->number, call});
    }
    for (const auto& side : std::span(sides).subspan(1)) {
      for (const auto& [odd, call] : side) {
        at(odd).obstacle = Obstacle::mismatch;
        at(odd).remarks.push_back({.kind = Remark::calls_differ, .name = what});
        if (awaited++ >= most_awaited) continue;
        for (const auto& usual : sides.front()) wait_on(usual.first, odd, link);
      }
    }
  }

  // NCCL does not check its calls, and some that differ do end. So one explains a hang only if all its sides still
  // wait.
  bool link_mismatch(const Communicator& communicator) {
    if (!communicator.mismatch) return false;
    Sides sides;
    for (const auto& group : communicator.mismatch->groups) {
      sides.emplace_back();
      for (const auto& [who, call] : group) {
        const CommunicatorRank& rank = communicator.ranks[who];
        const auto waiter = waiter_in_nccl(rank);
        if (!waiter || (rank.oldest_unfinished != nullptr && !rank.older_may_be_unfinished &&
                        rank.oldest_unfinished->time > call->time))
          return false;
        sides.back().emplace_back(*waiter, call);
      }
    }
    link_sides(sides, communicator.mismatch->what, Link::probable);
    return true;
  }

  // Communicators that are older than the trace have no id and no known count. Where every rank has just one of them
  // and all stand still, their last calls are probably meant to be the same one.
  void compare_last_calls(const std::vector<Communicator>& communicators) {
    std::vector<CallMismatch::Side> last;
    std::set<std::size_t> seen;
    for (const Communicator& communicator : communicators) {
      const CommunicatorRank& rank = communicator.ranks.front();
      const auto i = communicator.id == Address{} && !rank.may_replay ? waiter_in_nccl(rank) : std::nullopt;
      if (!i || rank.calls.empty() || !rank.state->peers.empty() || !seen.insert(*i).second) return;
      last.push_back({*i, rank.calls.back()});
    }
    const bool is_one_job =
        graph_.ranks.size() == last.size() && !last.empty() && graph_.ranks.front().group == graph_.ranks.back().group;
    const auto mismatch = is_one_job ? mismatch_among(last) : std::nullopt;
    if (!mismatch) return;
    Sides sides;
    for (const auto& group : mismatch->groups) {
      sides.emplace_back();
      for (const auto& [i, call] : group) sides.back().emplace_back(i, call);
    }
    link_sides(sides, mismatch->what, Link::guessed);
  }

  void link_ranks_behind(const Communicator& communicator) {
    std::size_t of_all = 0;
    for (const RankBehind& behind : communicator.behind) {
      const CommunicatorRank& late = communicator.ranks[behind.who];
      const auto hold = [&](const CommunicatorRank& rank) {
        const auto waiter = waiter_in_nccl(rank);
        if (!waiter) return;
        hold_behind(*waiter, {behind.waiting != nullptr ? behind.waiting->operation : behind.missing, behind.number});
        if (const RankThreads* threads = graph_.rank_of(*late.process)) {
          wait_on(*waiter, threads->waiter());
        } else if (at(*waiter).on.empty()) {
          at(*waiter).remarks = {
              {.kind = Remark::has_not_called, .name = late.process->name, .pid = late.process->pid()}};
        }
      };
      hold(communicator.ranks[behind.ahead]);
      if (!behind.holds_up_all || of_all++ >= most_awaited) continue;
      for (const CommunicatorRank& rank : communicator.ranks) {
        if (rank.collectives >= behind.number) hold(rank);
      }
    }
  }

  // A rank that is ahead of nobody is not waiting for NCCL, whatever the stacks alone had suggested.
  void settle_awaited(std::size_t i) {
    Waiter& waiter = at(i);
    if (linked_.contains(i) || in_doubt_.contains(waiter.process)) return;
    if (waiter.on_gpu) {
      waiter.unlink(Obstacle::gpu);
      waiter.remarks = {{Remark::own_work}};
    } else if (waiter.obstacle == Obstacle::missing_rank) {
      waiter.obstacle = Obstacle::mismatch;
    }
  }

  WaitGraph& graph_;
  std::set<std::size_t> linked_;
  std::set<std::size_t> awaited_;
  std::set<const Process*> in_doubt_;  // they have a communicator of which not every rank or call is on record
};

}  // namespace

void link_through_nccl(WaitGraph& graph, std::span<const HostLook> hosts) {
  if (std::ranges::none_of(graph.waiters, &Waiter::awaits_ranks)) return;
  std::vector<const Timeline*> timelines;
  WallTime latest = WallTime::min();
  for (const HostLook& host : hosts) {
    timelines.push_back(host.timeline);
    latest = std::max(latest, wall_time(host.timeline->header(), host.time));
  }
  NcclLinker(graph).link(compare_collectives(timelines, {latest}));
}

}  // namespace tracegpu
