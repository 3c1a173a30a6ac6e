#include "incidents/waits/lost_worker.h"

#include "incidents/waits/frames.h"
#include "incidents/waits/motion.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// One that failed shortly before the wait began, or that ended in any way during it.
std::optional<LostWorker> lost_child_of(const WaitGraph& graph, const Waiter& waiter, Time since) {
  const Process& parent = *waiter.process;
  std::optional<LostWorker> lost;
  for (const Process* child : waiter.timeline->children_of(parent)) {
    if (!child->exit || !child->exit->wait_status || child->exit->time > waiter.look->time) continue;
    // A program that it ran and that failed is its own business. A worker is a copy of it, or the same program.
    const bool is_worker = !child->executed || child->program.path == parent.program.path || child->interpreter;
    const bool failed = child->exit->wait_status != 0;
    if (is_worker && child->exit->time > since - (failed ? 10s : 0s) && (!lost || (failed && lost->wait_status == 0)))
      lost = {child->name, child->pid(), child->exit->wait_status, child->exit->time};
  }
  for (const EndedChild& child : waiter.look->ended_children) {
    if (!lost || (child.wait_status != 0 && lost->wait_status == 0)) lost = {child.name, child.pid, child.wait_status};
  }
  if (lost || in_call(*waiter.stack, Role::process_pool) == nullptr) return lost;
  for (const std::size_t i : graph.children_of(waiter)) {
    const Process& child = *graph.waiters[i].process;
    if (child.key.started > since) return LostWorker{child.name, child.pid()};
  }
  return std::nullopt;
}

}  // namespace

std::optional<LostWorker> find_lost_worker(const WaitGraph& graph, std::span<const std::size_t> steps) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Waiter& waiter = graph.waiters[*step];
    const WaitKind kind = waiter.wait().kind;
    if (waiter.awaits_ranks() || kind == WaitKind::child || kind == WaitKind::signal) continue;
    if (auto lost = lost_child_of(graph, waiter, standing_since(waiter))) return lost;
  }
  // The holder of a lock between processes is as likely to have been a sibling, whose parent has long moved on.
  const Waiter& end = graph.waiters[steps.back()];
  const Process* parent = end.obstacle == Obstacle::unheld_lock ? end.timeline->parent_of(*end.process) : nullptr;
  const auto main = parent != nullptr ? graph.main_of(*parent) : std::nullopt;
  return main ? lost_child_of(graph, graph.waiters[*main], standing_since(end)) : std::nullopt;
}

}  // namespace tracegpu
