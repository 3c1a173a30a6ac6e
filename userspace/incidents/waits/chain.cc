#include "incidents/waits/chain.h"

#include <algorithm>

#include "incidents/waits/frames.h"
#include "incidents/waits/motion.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

bool runs_users_code(const Waiter& waiter) {
  return innermost_python(*waiter.stack) != nullptr
             ? !users_frames(*waiter.stack).empty()
             : !waiter.process->interpreter || waiter.wait().kind == WaitKind::gil;
}

bool listens(const Waiter& waiter) {
  return waiter.obstacle == Obstacle::idle && waiter.wait().kind == WaitKind::descriptors;
}

// Whether each thread is moving, or waits for one that is.
std::vector<bool> who_can_move(const WaitGraph& graph, bool timed_out) {
  const auto& waiters = graph.waiters;
  std::vector<bool> can_move(waiters.size());
  std::vector<std::vector<std::size_t>> awaited_by(waiters.size());
  std::vector<std::size_t> needed(waiters.size()), movers;
  for (std::size_t i = 0; i < waiters.size(); i++) {
    const Waiter& waiter = waiters[i];
    can_move[i] = waiter.motion == Motion::moves || waiter.motion == Motion::unknown;
    if (can_move[i]) movers.push_back(i);
    if (waiter.obstacle == Obstacle::leaked_descriptor || (timed_out && waiter.awaits_ranks())) continue;
    // Ranks that have not reached a collective may be waiting their turn, so one that works is enough.
    needed[i] = waiter.needs_all && !waiter.awaits_ranks() ? waiter.on.size() : 1;
    for (const std::size_t other : waiter.on) awaited_by[other].push_back(i);
  }
  while (!movers.empty()) {
    const std::size_t mover = movers.back();
    movers.pop_back();
    // A heartbeat moves, but it is no reason to think that a wait will end.
    const bool is_heartbeat =
        !waiters[mover].is_main() && waiters[mover].motion == Motion::moves && only_ticks(waiters[mover]);
    for (const std::size_t i : awaited_by[mover]) {
      if (can_move[i] || (is_heartbeat && waiters[i].next != mover) || --needed[i] > 0) continue;
      can_move[i] = true;
      movers.push_back(i);
    }
  }
  return can_move;
}

// How well a chain explains a standstill. The members count in their order.
struct Merit {
  Obstacle as_good_as = Obstacle::none;
  bool is_cycle = false;
  bool ends_in_users_code = false;
  bool is_sure = false;                            // it gets somewhere, and no link is a guess
  auto operator<=>(const Merit&) const = default;  // NOLINT(modernize-use-nullptr)
};

class ChainFinder {
 public:
  ChainFinder(const WaitGraph& graph, bool timed_out)
      : graph_(graph),
        timed_out_(timed_out),
        can_move_(who_can_move(graph, timed_out)),
        in_cycle_(graph.waiters.size()),
        reached_(graph.waiters.size()) {
    find_cycles();
  }

  std::optional<Chain> find() {
    const std::vector<std::size_t> starts = main_threads();
    const bool all_stuck = std::ranges::none_of(starts, [&](std::size_t i) { return can_move_[i]; });
    for (const std::size_t start : starts) {
      const bool awaits_ranks = at(start).awaits_ranks();
      if (!can_move_[start] && (timed_out_ ? awaits_ranks : all_stuck || (awaits_ranks && !at(start).on.empty())))
        search_from(start);
    }
    std::optional<Chain> chain = best_ ? std::optional(chain_to(*best_)) : std::nullopt;
    if (chain && !is_hang(*chain)) chain.reset();
    // Some waits can never end, whatever the rest of the job is doing.
    for (std::size_t i = 0; i < graph_.waiters.size() && !chain && !timed_out_; i++) {
      const bool lost = (at(i).obstacle == Obstacle::holder_ended || at(i).obstacle == Obstacle::lost_in_fork) &&
                        at(i).wait().kind != WaitKind::futex && at(i).motion == Motion::still;
      const Cycle* cycle = cycle_at(i);
      if (!can_move_[i] && (cycle != nullptr ? cycle->weakest == Link::proven : lost))
        chain = chain_to({.waiter = i, .closes = cycle});
    }
    if (chain) drop_wrappers(*chain);
    return chain;
  }

 private:
  struct Cycle {
    Link weakest = Link::proven;
    // A parent and its workers that all wait to read from each other are idle, or have lost a task.
    bool only_listens = false;
  };
  struct CyclePlace {
    std::optional<std::size_t> cycle;
    std::size_t previous = 0;
  };
  // A path, by its last step.
  struct Visit {
    std::size_t waiter = 0;
    std::optional<std::size_t> from;  // a place in `visits_`
    std::size_t length = 1;
    Link weakest = Link::proven;
    const Cycle* entered = nullptr;  // the last cycle that it has touched
    const Cycle* closes = nullptr;   // the one that it enters at its last step
    bool only_listens = false;
  };

  const Waiter& at(std::size_t i) const { return graph_.waiters[i]; }
  const Cycle* cycle_at(std::size_t i) const {
    const auto& cycle = in_cycle_[i].cycle;
    return cycle ? &cycles_[*cycle] : nullptr;
  }
  std::size_t after(std::size_t i) const { return at(i).next.value_or(i); }

  // A thread has one plain link at most, so it is in one cycle at most.
  void find_cycles() {
    std::vector<std::optional<std::size_t>> walked_from(graph_.waiters.size());
    for (std::size_t start = 0; start < graph_.waiters.size(); start++) {
      std::size_t i = start;
      for (; !walked_from[i] && at(i).next && !can_move_[i]; i = after(i)) walked_from[i] = start;
      if (walked_from[i] != start) continue;
      Cycle& cycle = cycles_.emplace_back();
      for (; !in_cycle_[after(i)].cycle; i = after(i)) {
        const Waiter& waiter = at(i);
        in_cycle_[after(i)] = {cycles_.size() - 1, i};
        cycle.weakest = std::min(cycle.weakest, waiter.link);
        cycle.only_listens =
            cycle.only_listens ||
            (waiter.wait().kind == WaitKind::descriptors && !waiter.awaits_ranks() && !runs_users_code(waiter) &&
             std::ranges::none_of(waiter.wait().descriptors, &AwaitedDescriptor::to_write));
      }
    }
  }

  // The threads whose progress is the job's: the ranks, those in a collective first, or else the topmost processes.
  std::vector<std::size_t> main_threads() const {
    std::vector<std::size_t> found;
    for (const RankThreads& rank : graph_.ranks) found.push_back(rank.waiter());
    std::stable_partition(found.begin(), found.end(),
                          [&](std::size_t i) { return at(i).awaits_ranks() && !at(i).on.empty(); });
    for (std::size_t i = 0; i < graph_.waiters.size() && graph_.ranks.empty(); i++) {
      const Process& process = *at(i).process;
      // A daemon whose parent has ended is no longer waited for.
      if (graph_.main_of(process) == i && at(i).timeline->parent_of(process) == nullptr) found.push_back(i);
    }
    for (std::size_t i = 0; i < graph_.waiters.size() && found.empty(); i++) {
      if (at(i).is_main()) found.push_back(i);
    }
    return found;
  }

  Chain chain_to(const Visit& last) const {
    Chain chain{.steps = {last.waiter}, .weakest = last.only_listens ? Link::guessed : last.weakest};
    for (auto from = last.from; from; from = visits_[*from].from) chain.steps.push_back(visits_[*from].waiter);
    std::ranges::reverse(chain.steps);
    if (last.closes == nullptr) return chain;
    chain.cycle_from = chain.steps.size() - 1;
    chain.weakest = last.closes->weakest;
    for (std::size_t i = after(last.waiter); i != last.waiter; i = after(i)) chain.steps.push_back(i);
    return chain;
  }

  Merit merit_of(const Visit& visit) const {
    if (visit.closes != nullptr) {
      const Link weakest = visit.closes->weakest;
      const std::size_t end = in_cycle_[visit.waiter].previous;
      return {weakest == Link::proven     ? Obstacle::lost_in_fork
              : weakest == Link::probable ? Obstacle::fifo
                                          : Obstacle::own_descriptor,
              true, runs_users_code(at(end)), weakest != Link::guessed && (visit.length > 1 || end != visit.waiter)};
    }
    const Waiter& end = at(visit.waiter);
    const bool guessed = visit.weakest == Link::guessed || visit.only_listens;
    Merit merit{end.obstacle, false, runs_users_code(end), !guessed && visit.length > 1};
    if (end.obstacle == Obstacle::none && end.wait().kind == WaitKind::descriptors) {
      merit.as_good_as = Obstacle::unknown;
    } else if (end.obstacle < Obstacle::kernel && !is_vague(end.obstacle) && guessed) {
      // Behind a wait that anyone could end, a library's thread or a loop on a timer is most likely a bystander.
      const bool ticks = end.obstacle == Obstacle::polls || end.obstacle == Obstacle::sleeps ||
                         end.obstacle == Obstacle::own_descriptor;
      const bool bystander = (!merit.ends_in_users_code && graph_.rank_of(visit.waiter) == nullptr) ||
                             (ticks && !end.is_main() && end.thread->paths.empty() && end.motion != Motion::still);
      if (bystander) merit.as_good_as = Obstacle::idle;
    }
    return merit;
  }

  // Between equals, one that goes on from the end of the other says more.
  bool extends_best(const Visit& visit) const {
    if (!best_ || best_->closes != nullptr || visit.weakest == Link::guessed || visit.only_listens) return false;
    const Visit* step = &visit;
    for (int back = 0; back < 64 && step->waiter != best_->waiter && step->from; back++) step = &visits_[*step->from];
    return step->waiter == best_->waiter && visit.length > best_->length;
  }

  void visit(Visit visit) {
    const Cycle* cycle = cycle_at(visit.waiter);
    if (cycle != nullptr && cycle != visit.entered) {
      visit.entered = cycle;
      visit.only_listens = cycle->only_listens;
      if (!cycle->only_listens) visit.closes = cycle;
    }
    visits_.push_back(visit);
    const Merit merit = merit_of(visit);
    if (best_ && (merit < best_merit_ || (merit == best_merit_ && !extends_best(visit)))) return;
    best_ = visit;
    best_merit_ = merit;
  }

  // A thread is visited again only by a surer way, so all the searches together take linear time.
  void search_from(std::size_t start) {
    std::size_t place = visits_.size();
    for (visit({start}); place < visits_.size(); place++) {
      const Visit here = visits_[place];
      const Waiter& waiter = at(here.waiter);
      serves_ = serves_ ||
                (listens(waiter) &&
                 (waiter.is_main() || innermost_python(*waiter.stack) != nullptr || !waiter.process->interpreter) &&
                 (runs_users_code(waiter) || !waiter.look->forked));
      if (waiter.obstacle == Obstacle::leaked_descriptor || waiter.motion == Motion::moves) continue;
      const Link weakest = std::min(here.weakest, waiter.link);
      for (const std::size_t next : waiter.on) {
        if ((can_move_[next] && !timed_out_) || next == start || reached_[next] >= weakest) continue;
        reached_[next] = weakest;
        visit({next, place, here.length + 1, weakest, here.entered});
      }
    }
  }

  // Slurm gives a rank to whatever it starts, an editor or an ssh too.
  bool is_lone_tool(const Waiter& waiter) const {
    const Process& process = *waiter.process;
    return waiter.look->reason == LookReason::stall && graph_.ranks.size() == 1 &&
           process.program.placing.under_slurm && process.program.placing.world_size.value_or(1) == 1 &&
           !process.interpreter && !process.cuda.used();
  }

  // Standing still is not enough: a server with no client stands still too.
  bool is_hang(Chain& chain) const {
    const Waiter& first = at(chain.steps.front());
    const Waiter& end = at(chain.end());
    if (chain.cycle_from || is_conclusive(end.obstacle)) return true;
    const bool passes_time =
        may_be_pastime(end.obstacle) && end.obstacle != Obstacle::sleeps && end.obstacle != Obstacle::spins;
    if (passes_time || end.obstacle == Obstacle::unheld_lock) chain.lost_worker = find_lost_worker(graph_, chain.steps);
    if (timed_out_) return true;
    if (first.awaits_ranks() && chain.steps.size() > 1) {
      // The ranks of a server wait for the one that takes requests to hand them the next.
      const std::string_view call = first.queued ? first.queued->operation : first.operation();
      const bool hands_out = (!first.queued && !first.collective) || is_known_as(Role::hands_out, call);
      return !hands_out || !(end.obstacle == Obstacle::idle || (serves_ && passes_time));
    }
    if (is_lone_tool(end) || (end.awaits_ranks() && may_have_called_again(end))) return false;
    const bool held_up = std::any_of(chain.steps.begin(), chain.steps.end() - 1, [&](std::size_t i) {
      const WaitKind kind = at(i).wait().kind;
      return at(i).link != Link::guessed && kind != WaitKind::join && kind != WaitKind::child &&
             kind != WaitKind::signal && kind != WaitKind::sleep && at(i).doing.activity != Activity::workers;
    });
    switch (end.obstacle) {
      case Obstacle::missing_rank:
        return true;
      case Obstacle::idle:
      case Obstacle::works:
        return chain.lost_worker && chain.lost_worker->wait_status.value_or(0) != 0 && !serves_;
      case Obstacle::sleeps:
        return held_up && !serves_;
      case Obstacle::polls:
        return !end.thread->paths.empty() ||
               (!serves_ && (held_up || (end.look->reason == LookReason::asked && !end.thread->reads_clock)) &&
                std::ranges::none_of(graph_.threads_of(*end.process), [&](std::size_t i) { return listens(at(i)); }));
      case Obstacle::none:
      case Obstacle::unknown:
      case Obstacle::own_descriptor:
        // A wait that is about to time out for the first time may be all that was meant.
        return !serves_ && !(end.motion == Motion::still && end.wait().until &&
                             *end.wait().until - end.look->time < 60s && end.on.empty());
      default:
        return !serves_ || chain.weakest != Link::guessed;
    }
  }

  // The shells and launchers that only wait for their child say nothing.
  void drop_wrappers(Chain& chain) const {
    while (chain.steps.size() > 1 && chain.cycle_from != 0) {
      const Waiter& first = at(chain.steps.front());
      const WaitKind kind = first.wait().kind;
      if ((kind != WaitKind::child && kind != WaitKind::signal) || first.process->interpreter || first.awaits_ranks())
        break;
      chain.steps.erase(chain.steps.begin());
      if (chain.cycle_from) --*chain.cycle_from;
    }
  }

  const WaitGraph& graph_;
  const bool timed_out_;
  const std::vector<bool> can_move_;
  std::vector<Cycle> cycles_;
  std::vector<CyclePlace> in_cycle_;
  std::vector<std::optional<Link>> reached_;  // by the surest way so far
  std::vector<Visit> visits_;
  bool serves_ = false;  // some thread that could end the waits is listening for work from outside
  std::optional<Visit> best_;
  Merit best_merit_;
};

}  // namespace

std::optional<Chain> find_chain(const WaitGraph& graph, bool timed_out) { return ChainFinder(graph, timed_out).find(); }

}  // namespace tracegpu
