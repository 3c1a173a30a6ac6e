// Waits in a collective, which end only when every rank has reached it.
#include <algorithm>
#include <set>

#include <functional>
#include "incidents/waits/frames.h"
#include "incidents/waits/links.h"
#include "incidents/waits/motion.h"

namespace tracegpu {
namespace {

using Threads = std::vector<std::size_t>;

// A launcher may have a rank of its own, as under Slurm, and the ranks that it starts have theirs.
std::set<const Process*> launchers_in(const WaitGraph& graph) {
  std::set<const Process*> launchers;
  for (const Waiter& waiter : graph.waiters) {
    const auto& rank = waiter.process->program.rank;
    if (!waiter.is_main() || !rank) continue;
    for (const Process* above = waiter.process; (above = waiter.timeline->parent_of(*above)) != nullptr;) {
      if (above->program.rank != rank) launchers.insert(above);
    }
  }
  return launchers;
}

bool is_connected(const WaitGraph& graph, const Process& process) {
  return !process.cuda.nccl.communicators.empty() || std::ranges::any_of(graph.threads_of(process), [&](std::size_t i) {
    return graph.waiters[i].collective || runs(*graph.waiters[i].stack, Role::communicates);
  });
}

// With the main thread elsewhere, a thread in a collective may be only a listener. Backward has a thread of its own.
std::optional<std::size_t> thread_in_collective(const WaitGraph& graph, const Waiter& main) {
  const bool waits_for_any = !main.on.empty() && main.link == Link::guessed && main.wait().kind == WaitKind::futex;
  for (const std::size_t i : graph.threads_of(*main.process)) {
    if (graph.waiters[i].awaits_ranks() && (&graph.waiters[i] == &main || waits_for_any || main.next == i)) return i;
  }
  return std::nullopt;
}

// Ranks that have come to a collective by different ways stand at different places.
std::size_t place_hash(const Waiter& waiter) {
  std::vector<const Frame*> frames = telling_frames(waiter);
  if (waiter.collective) std::ranges::copy(frames_to_collective(*waiter.stack), std::back_inserter(frames));
  return hash_of(frames);
}

class CollectiveLinker {
 public:
  CollectiveLinker(WaitGraph& graph, std::span<const RankThreads> ranks)
      : graph_(graph), missing_(graph.ranks_missing_beside(ranks.front())) {
    for (const RankThreads& rank : ranks) (rank.in_collective ? waiting_ : absent_).push_back(rank.waiter());
  }

  void link() {
    if (waiting_.empty()) return;
    if (!absent_.empty()) return wait_for_absent();
    const auto raised = [](const Waiter& waiter) { return waiter.thread->exception.has_value(); };
    if (const auto groups = grouped(waiting_, raised); groups.size() > 1)
      return single_out(groups[raised(at(groups[0][0])) ? 0 : 1]);
    const bool any_missing = missing_ && !missing_->empty();
    // Ranks that wait for the GPU may be in different collectives there, but their stacks cannot show it.
    if (std::ranges::any_of(waiting_, [&](std::size_t i) { return at(i).operation().empty(); })) {
      for (const std::size_t i : waiting_) {
        if (any_missing && is_connected(graph_, *at(i).process)) at(i).obstacle = Obstacle::missing_rank;
      }
      return;
    }
    if (const auto groups = grouped(waiting_, &Waiter::operation); groups.size() > 1) return single_out(groups.front());
    if (is_known_as(Role::sends_or_receives, at(waiting_.front()).operation()) && is_whole_job())
      return wait_in_a_ring();
    if (const auto groups = grouped(waiting_, place_hash); groups.size() > 1 && !any_missing)
      single_out(groups.front());
  }

 private:
  Waiter& at(std::size_t i) const { return graph_.waiters[i]; }

  // The smallest group comes first.
  template <class Key>
  std::vector<Threads> grouped(const Threads& threads, Key key) const {
    std::map<std::invoke_result_t<Key, const Waiter&>, std::size_t> places;
    std::vector<Threads> groups;
    for (const std::size_t i : threads) {
      const auto [place, is_new] = places.try_emplace(std::invoke(key, at(i)), groups.size());
      (is_new ? groups.emplace_back() : groups[place->second]).push_back(i);
    }
    // Between equals the later ranks are taken to be the odd ones, since rank 0 is the one that users read.
    std::ranges::reverse(groups);
    std::ranges::stable_sort(groups, {}, &Threads::size);
    return groups;
  }

  // Of too many, some of each kind stand for the rest.
  Threads sample_of(const Threads& threads) const {
    if (threads.size() <= most_awaited) return threads;
    const auto groups =
        grouped(threads, [](const Waiter& waiter) { return std::pair(waiter.motion, place_hash(waiter)); });
    Threads sample;
    const auto mover = std::ranges::find(threads, Motion::moves, [&](std::size_t i) { return at(i).motion; });
    if (mover != threads.end()) sample.push_back(*mover);
    for (std::size_t round = 0; sample.size() < most_awaited; round++) {
      for (const Threads& group : groups) {
        if (round < group.size() && sample.size() < most_awaited) sample.push_back(group[round]);
      }
    }
    return sample;
  }

  void wait_for(std::span<const std::size_t> waiting, const Threads& all) {
    const Threads awaited = sample_of(all);
    for (const std::size_t i : waiting) {
      Waiter& waiter = at(i);
      waiter.on = awaited;
      waiter.next = awaited.front();
      waiter.needs_all = true;
      waiter.link = waiter.collective ? Link::probable : Link::guessed;
      waiter.obstacle = Obstacle::none;
    }
  }

  void wait_for_absent() {
    wait_for(waiting_, absent_);
    // Whoever asks for a snapshot wants to hear of it. Unasked, it could as well be a long evaluation.
    Waiter& late = at(absent_.front());
    if (absent_.size() > 1 || late.look->reason != LookReason::asked || !stays_in_one_function(late)) return;
    late.motion = Motion::stays;
    late.doing = {.activity = Activity::stays, .frame = users_frames(*late.stack).front()};
    late.obstacle = Obstacle::stays;
  }

  bool is_whole_job() const {
    return missing_ && missing_->empty() && waiting_.size() > 1 &&
           std::ranges::none_of(waiting_, [&](std::size_t i) { return may_have_called_again(at(i)); });
  }

  // Every rank receives and none sends, or the other way round. The stacks do not say which is whose peer.
  void wait_in_a_ring() {
    wait_for(std::span(waiting_).first(1), {waiting_.begin() + 1, waiting_.end()});
    wait_for(std::span(waiting_).subspan(1), {waiting_.front()});
  }

  void single_out(const Threads& odd) {
    const std::set<std::size_t> is_odd(odd.begin(), odd.end());
    Threads rest = waiting_;
    std::erase_if(rest, [&](std::size_t i) { return is_odd.contains(i); });
    wait_for(rest, odd);
    for (const std::size_t i : odd) at(i).obstacle = Obstacle::mismatch;
  }

  WaitGraph& graph_;
  const std::optional<std::vector<int>> missing_;
  Threads waiting_;
  Threads absent_;
};

}  // namespace

void note_collective(const WaitGraph& graph, Waiter& waiter) {
  const WaitKind kind = waiter.wait().kind;
  // Inside a collective's call a thread may still be held up by something of its own process, or be at work.
  if (kind == WaitKind::gil || kind == WaitKind::mutex || kind == WaitKind::python_lock || kind == WaitKind::path ||
      (waiter.doing.activity == Activity::runs && !waits_busily(*waiter.stack)))
    return;
  waiter.collective = collective_in(*waiter.stack);
  const std::optional<std::string> gpu_call = gpu_wait_in(*waiter.stack);
  waiter.on_gpu = gpu_call.has_value();
  if (!waiter.awaits_ranks()) return;
  for (const std::size_t i : graph.threads_of(*waiter.process)) {
    const Frame* running = find_frame(graph.waiters[i].stack->frames, Role::runs_collective);
    if (running != nullptr && waiter.collective && waiter.collective->name.empty())
      waiter.collective->name = running->known_roles().name;
  }
  // While ranks find each other, the address that one of them waits for may be the very thing that is wrong.
  if (kind == WaitKind::descriptors && waiter.obstacle == Obstacle::peer) waiter.beneath = waiter.doing;
  waiter.remarks.clear();
  waiter.doing = waiter.collective ? Doing{Activity::collective, waiter.collective->name}
                                   : Doing{Activity::gpu, gpu_call.value_or("")};
  waiter.unlink(waiter.collective ? Obstacle::missing_rank : Obstacle::gpu);
}

std::vector<RankThreads> find_ranks(const WaitGraph& graph) {
  const std::set<const Process*> launchers = launchers_in(graph);
  std::multimap<std::pair<RankGroup, std::optional<int>>, RankThreads> found;
  for (std::size_t i = 0; i < graph.waiters.size(); i++) {
    const Waiter& waiter = graph.waiters[i];
    const Process& process = *waiter.process;
    if (graph.main_of(process) != i) continue;
    const std::optional<int> rank = process.program.rank;
    const bool connected = is_connected(graph, process), launches = launchers.contains(&process);
    // mpirun runs the same libraries as the ranks that it starts, but takes part in no collective.
    if (rank ? !connected && launches : !connected || (!waiter.collective && launches)) continue;
    const RankThreads own{rank, i, thread_in_collective(graph, waiter),
                          rank ? RankGroup{job_of(process.program), {}} : RankGroup{{}, process.parent}};
    const auto entry = rank ? found.find({own.group, rank}) : found.end();
    RankThreads* known = entry != found.end() ? &entry->second : nullptr;
    const Waiter* other = known != nullptr ? &graph.waiters[known->waiter()] : nullptr;
    // A wrapper and the workers of a loader have the rank too, but only one process of a rank is in its collectives.
    if (other == nullptr ||
        (other->collective && waiter.collective &&
         (other->timeline != waiter.timeline || !waiter.timeline->is_ancestor(other->process->pid(), process)))) {
      found.insert({{own.group, rank}, own});
      continue;
    }
    const Process& main = *graph.waiters[known->main].process;
    if (std::pair(!connected, process.key.started) < std::pair(!is_connected(graph, main), main.key.started))
      known->main = i;
    if (!known->in_collective) known->in_collective = own.in_collective;
  }
  std::vector<RankThreads> ranks;
  ranks.reserve(found.size());
  for (auto& [key, rank] : found) ranks.push_back(std::move(rank));
  return ranks;
}

void link_ranks(WaitGraph& graph) {
  for (std::size_t first = 0; first < graph.ranks.size();) {
    const auto group = graph.ranks_beside(graph.ranks[first]);
    CollectiveLinker(graph, group).link();
    first += group.size();
  }
}

void find_companies(WaitGraph& graph) {
  std::map<std::tuple<RankGroup, Activity, std::string, Obstacle, std::size_t, std::uint64_t, std::string>, std::size_t>
      places;
  for (RankThreads& rank : graph.ranks) {
    const Waiter& waiter = graph.waiters[rank.waiter()];
    const QueuedCall queued = waiter.queued.value_or(QueuedCall{});
    const std::string call = queued.differing != nullptr ? describe(*queued.differing) : queued.operation;
    const auto [place, is_new] = places.try_emplace({rank.group, waiter.doing.activity, waiter.doing.object,
                                                     waiter.obstacle, place_hash(waiter), queued.number, call},
                                                    graph.companies.size());
    rank.company = place->second;
    (is_new ? graph.companies.emplace_back() : graph.companies[rank.company]).push_back(rank.waiter());
  }
}

}  // namespace tracegpu
