#include "incidents/waits/graph.h"

#include <algorithm>

#include "incidents/waits/frames.h"
#include "incidents/waits/links.h"
#include "incidents/waits/motion.h"

namespace tracegpu {
namespace {

void link_children(WaitGraph& graph, Waiter& waiter) {
  const Pid wanted = waiter.wait().child;
  for (const std::size_t child : graph.children_of(waiter)) {
    const Process& process = *graph.waiters[child].process;
    if (wanted == Pid{} || process.inner_pid == wanted || process.pid() == wanted) waiter.on.push_back(child);
  }
  if (waiter.on.size() != 1) return;
  waiter.next = waiter.on.front();
  waiter.link = waiter.wait().kind == WaitKind::child ? Link::proven : Link::probable;
}

void link_child_wait(WaitGraph& graph, Waiter& waiter) {
  link_children(graph, waiter);
  waiter.link = std::max(waiter.link, Link::probable);
  waiter.doing = {.activity = Activity::child, .holders = waiter.on};
  if (waiter.on.empty()) waiter.obstacle = Obstacle::unknown;
}

// A launcher sleeps between its looks at its children, or waits for the signal that says that one has ended.
void link_sleep(WaitGraph& graph, Waiter& waiter) {
  using namespace std::chrono_literals;
  const Wait& wait = waiter.wait();
  const Frame* caller = innermost_python(*waiter.stack);
  const bool in_library = caller == nullptr || is_framework(*caller);
  if (waiter.is_main()) link_children(graph, waiter);
  if (!waiter.on.empty() && in_library && waiter.thread->paths.empty()) {
    waiter.doing = {.activity = waiter.next ? Activity::child : Activity::watches_children, .holders = waiter.on};
    waiter.link = Link::probable;
    return;
  }
  waiter.next.reset();
  waiter.link = Link::guessed;
  if (wait.kind == WaitKind::signal) {
    waiter.doing = {Activity::signal};
    waiter.obstacle = Obstacle::idle;
  } else if (!waiter.thread->paths.empty() && waiter.motion != Motion::moves) {
    link_polled_files(graph, waiter);
  } else if (waiter.motion == Motion::polls) {
    waiter.doing = {waiter.thread->exception ? Activity::retries : Activity::polls};
    waiter.obstacle = Obstacle::polls;
    for (const std::size_t other : graph.actors_of(*waiter.process)) {
      if (&graph.waiters[other] != &waiter) waiter.on.push_back(other);
    }
  } else {
    const Duration left = wait.until.value_or(waiter.look->time) - waiter.look->time;
    waiter.doing = {Activity::sleeps};
    waiter.obstacle = Obstacle::sleeps;
    // A sleep that is about to end is no hang.
    if (waiter.motion == Motion::still && left < 60s) waiter.motion = Motion::moves;
  }
}

bool is_in_kernel(const Waiter& waiter, Role role) {
  return std::ranges::any_of(waiter.thread->kernel_stack,
                             [&](const std::string& function) { return is_known_as(role, function); });
}

void link_path(Waiter& waiter) {
  waiter.doing = {Activity::path, waiter.wait().path};
  waiter.obstacle = is_in_kernel(waiter, Role::opens_fifo) ? Obstacle::fifo : Obstacle::kernel;
  if (waiter.obstacle == Obstacle::fifo) waiter.remarks.push_back({Remark::fifo_unopened});
}

void link_running(Waiter& waiter) {
  const bool spins = waiter.motion == Motion::spins;
  waiter.doing = {spins ? Activity::spins : Activity::runs};
  waiter.obstacle = spins ? Obstacle::spins : Obstacle::works;
}

void link_wait(WaitGraph& graph, const Holders& holders, Waiter& waiter) {
  const Snapshot& snapshot = waiter.thread->snapshot;
  switch (waiter.wait().kind) {
    case WaitKind::gil:
    case WaitKind::mutex:
    case WaitKind::python_lock:
    case WaitKind::join:
    case WaitKind::futex:
      return link_lock(graph, waiter);
    case WaitKind::descriptors:
      return link_descriptors(graph, holders, waiter);
    case WaitKind::file_lock:
      return link_file_lock(graph, waiter);
    case WaitKind::child:
      return link_child_wait(graph, waiter);
    case WaitKind::path:
      return link_path(waiter);
    case WaitKind::sleep:
    case WaitKind::signal:
      return link_sleep(graph, waiter);
    case WaitKind::none:
      if (snapshot.state == "running") return link_running(waiter);
      waiter.doing = snapshot.syscall ? Doing{Activity::system_call, snapshot.syscall->name} : Doing{Activity::page};
      waiter.obstacle = Obstacle::unknown;
  }
}

// Whatever else it waits for, a thread in one of these states cannot take it.
void overrule_by_state(Waiter& waiter) {
  const std::string& state = waiter.thread->snapshot.state;
  const bool frozen = is_in_kernel(waiter, Role::frozen);
  if (state == "stopped" || frozen) {
    waiter.doing = {frozen ? Activity::frozen : Activity::stopped};
    waiter.unlink(Obstacle::stopped);
  } else if (state == "uninterruptible" && waiter.wait().kind != WaitKind::child) {
    waiter.unlink(Obstacle::kernel);
  } else {
    return;
  }
  waiter.collective.reset();
  waiter.on_gpu = false;
}

}  // namespace

const Look* look_at(const Process& process, Time time) {
  const auto found = std::ranges::find_if(process.looks, [&](const auto& look) { return look && look->time == time; });
  return found != process.looks.end() ? found->get() : nullptr;
}

std::optional<WaitGraph> graph_of_last_look(const Timeline& timeline) {
  std::optional<Time> last;
  for (const auto& [key, process] : timeline.processes()) {
    const Look* look = process.looks.empty() ? nullptr : process.looks.back().get();
    if (look != nullptr && look->is_last()) last = std::max(last.value_or(look->time), look->time);
  }
  return last ? std::optional(WaitGraph(std::array{HostLook{&timeline, *last}})) : std::nullopt;
}

void WaitGraph::add(const Timeline& timeline, const Process& process, const Look& look) {
  static const Stack no_stack;
  const auto is_whole = [](const ThreadLook& thread) { return !thread.readings.empty(); };
  if (look.threads.empty() || !std::ranges::all_of(look.threads, is_whole)) return;
  extents_[&process] = {waiters.size(), waiters.size() + look.threads.size()};
  for (const ThreadLook& thread : look.threads) {
    const Stack* stack = timeline.stack(thread.snapshot.stack);
    Waiter& waiter =
        waiters.emplace_back(Waiter{&timeline, &process, &look, &thread, stack != nullptr ? stack : &no_stack});
    waiter.motion = motion_of(waiter);
  }
}

void WaitGraph::link_waits() {
  const Holders holders = holders_in(*this);
  for (Waiter& waiter : waiters) {
    link_wait(*this, holders, waiter);
    link_workers(*this, waiter);
    note_collective(*this, waiter);
    overrule_by_state(waiter);
  }
}

WaitGraph::WaitGraph(const Timeline& timeline, const std::vector<std::pair<const Process*, Look>>& round) {
  for (const auto& [process, look] : round) add(timeline, *process, look);
  hosts_[&timeline] = {0, waiters.size()};
  link_waits();
}

WaitGraph::WaitGraph(std::span<const HostLook> hosts) : spans_hosts(hosts.size() > 1) {
  for (const auto& [timeline, time] : hosts) {
    const std::size_t first = waiters.size();
    for (const auto& [key, process] : timeline->processes()) {
      if (const Look* look = look_at(process, time)) add(*timeline, process, *look);
    }
    hosts_[timeline] = {first, waiters.size()};
  }
  link_waits();
  ranks = find_ranks(*this);
  for (std::size_t i = 0; i < ranks.size(); i++) rank_places_[waiters[ranks[i].main].process] = i;
  for (std::size_t i = 0; i < ranks.size(); i++) rank_places_[waiters[ranks[i].waiter()].process] = i;
  link_ranks(*this);
  link_through_nccl(*this, hosts);
  find_companies(*this);
}

std::span<const Waiter> WaitGraph::threads_on(const Timeline& host) const {
  const auto [first, end] = hosts_.contains(&host) ? hosts_.at(&host) : Extent();
  return std::span(waiters).subspan(first, end - first);
}

std::vector<std::size_t> WaitGraph::threads_of(const Process& process) const {
  std::vector<std::size_t> threads;
  const auto extent = extents_.find(&process);
  if (extent == extents_.end()) return threads;
  for (std::size_t i = extent->second.first; i < extent->second.second; i++) threads.push_back(i);
  return threads;
}

std::optional<std::size_t> WaitGraph::main_of(const Process& process) const {
  const auto extent = extents_.find(&process);
  return extent != extents_.end() ? std::optional(extent->second.first) : std::nullopt;
}

std::vector<std::size_t> WaitGraph::actors_of(const Process& process) const {
  std::vector<std::size_t> threads = threads_of(process);
  if (threads.empty() || innermost_python(*waiters[threads.front()].stack) == nullptr) return threads;
  std::erase_if(threads, [&](std::size_t i) {
    const Waiter& each = waiters[i];
    return innermost_python(*each.stack) == nullptr && each.wait().kind != WaitKind::gil;
  });
  return threads;
}

std::vector<std::size_t> WaitGraph::children_of(const Waiter& parent) const {
  std::vector<std::size_t> children;
  for (const Process* child : parent.timeline->children_of(*parent.process)) {
    if (const auto main = main_of(*child)) children.push_back(*main);
  }
  std::ranges::sort(children);
  return children;
}

const Waiter* WaitGraph::find(const Process& process, Tid tid) const {
  for (const std::size_t i : threads_of(process)) {
    if (waiters[i].thread->tid == tid) return &waiters[i];
  }
  return nullptr;
}

const RankThreads* WaitGraph::rank_of(const Process& process) const {
  const auto place = rank_places_.find(&process);
  return place != rank_places_.end() ? &ranks[place->second] : nullptr;
}

const RankThreads* WaitGraph::rank_of(std::size_t waiter) const {
  const RankThreads* rank = rank_of(*waiters[waiter].process);
  return rank != nullptr && rank->waiter() == waiter ? rank : nullptr;
}

std::span<const RankThreads> WaitGraph::ranks_beside(const RankThreads& rank) const {
  return {std::ranges::lower_bound(ranks, rank.group, {}, &RankThreads::group),
          std::ranges::upper_bound(ranks, rank.group, {}, &RankThreads::group)};
}

std::optional<std::vector<int>> WaitGraph::ranks_missing_beside(const RankThreads& rank) const {
  constexpr std::size_t most = 4096;
  const std::optional<int> size = waiters[rank.main].process->program.placing.world_size;
  if (!size || !rank.rank) return std::nullopt;
  const auto seen = ranks_beside(rank);
  std::vector<int> missing;
  for (int each = 0; each < *size && missing.size() < most; each++) {
    if (!std::ranges::binary_search(seen, std::optional(each), {}, &RankThreads::rank)) missing.push_back(each);
  }
  return missing;
}

std::vector<std::size_t> WaitGraph::company_of(std::size_t waiter) const {
  const RankThreads* rank = rank_of(waiter);
  return rank != nullptr && rank->in_collective ? companies[rank->company] : std::vector{waiter};
}

}  // namespace tracegpu
