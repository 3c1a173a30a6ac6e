#include "timeline/timeline.h"

#include <algorithm>

#include "timeline/event_applier.h"

namespace tracegpu {

void Timeline::apply(const Event& event) {
  now_ = std::max(now_, event.time);
  std::visit(EventApplier(*this, event), event.what);
}

void Timeline::forget_ended() {
  transfers_.clear();
  transfer_index_.clear();
  std::erase_if(processes_, [](const auto& entry) { return entry.second.exit.has_value(); });
  children_.clear();
  for (auto& [key, process] : processes_) {
    children_[process.parent].insert(key);
    // A dying process's threads are the substance of its report.
    std::erase_if(process.ended_threads, [](const Thread& thread) { return thread.faults.empty() && !thread.last; });
  }
}

std::vector<Event> Timeline::checkpoint(std::uint64_t skipped_events) const {
  std::vector<Event> events{{.time = now_, .what = Checkpoint{skipped_events}}};
  for (const auto& [source, total] : losses_) events.push_back({.time = now_, .what = Lost{source, total}});
  for (const GpuXid& xid : xids_) events.push_back({.time = now_, .what = xid});
  for (const auto& [key, process] : processes_) {
    if (!process.exit) events.push_back({now_, key.pid, {}, ProcessKnown{std::make_shared<const Process>(process)}});
  }
  return events;
}

const Process* Timeline::process(Pid pid, Time time) const {
  const auto after = processes_.upper_bound({pid, time});
  if (after == processes_.begin() || std::prev(after)->first.pid != pid) return nullptr;
  return &std::prev(after)->second;
}

const Process* Timeline::parent_of(const Process& process) const {
  // Strictly earlier, so that no input can make a cycle.
  const Process* parent = this->process(process.parent, process.key.started - Duration{1});
  return parent != nullptr && parent->root == process.root ? parent : nullptr;
}

std::vector<const Process*> Timeline::children_of(const Process& process) const {
  std::vector<const Process*> children;
  const auto keys = children_.find(process.pid());
  if (keys == children_.end()) return children;
  for (const ProcessKey& key : keys->second) {
    const Process& child = processes_.at(key);
    if (child.parent == process.pid() && this->process(child.parent, key.started) == &process)
      children.push_back(&child);
  }
  return children;
}

bool Timeline::is_ancestor(Pid ancestor, const Process& process) const {
  for (const Process* step = &process; step != nullptr; step = parent_of(*step)) {
    if (step->parent == ancestor) return true;
  }
  return false;
}

const Transfer* Timeline::transfer(TransferId id) const {
  const auto found = transfer_index_.find(id);
  return found == transfer_index_.end() ? nullptr : &transfers_[found->second];
}

std::vector<const Transfer*> Timeline::transfers_of(const Process& process, Time time, std::size_t most) const {
  const auto is_its = [&](const auto& end) {
    return end && end->pid == process.pid() && end->time >= process.key.started && end->time <= time;
  };
  std::vector<const Transfer*> found;
  for (auto next = transfers_.rbegin(); next != transfers_.rend() && found.size() < most; ++next) {
    if (is_its(next->send) || is_its(next->receipt)) found.push_back(&*next);
  }
  std::ranges::sort(found, {}, &Transfer::time);
  return found;
}

const Stack* Timeline::stack(const StackRef& reference) const {
  const auto found = stacks_.find(reference.id);
  return found == stacks_.end() ? nullptr : &found->second;
}

std::uint64_t Timeline::lost_events() const {
  std::uint64_t sum = 0;
  for (const auto& [source, total] : losses_) sum += source == repeated_signals || source == not_saved ? 0 : total;
  return sum;
}

std::uint64_t Timeline::unsaved_events() const { return losses_.contains(not_saved) ? losses_.at(not_saved) : 0; }

}  // namespace tracegpu
