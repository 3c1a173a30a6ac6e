#include "incidents/needed_stacks.h"

#include <unordered_set>

#include "incidents/libraries.h"
#include "timeline/cuda/view.h"
#include "timeline/cuda/xid_address.h"

namespace tracegpu {
namespace {

class StackList {
 public:
  explicit StackList(const Timeline& timeline) : timeline_(timeline) {}

  void add(const StackRef& stack) {
    if (stack.raw && seen_.insert(stack.id).second) stacks_.push_back(stack);
  }

  void add(const Thread& thread, Time incident_time) {
    for (const Fault& fault : thread.faults) add(fault.snapshot.stack);
    for (const Snapshot& snapshot : thread.at_cuda_errors) add(snapshot.stack);
    if (thread.last) add(thread.last->stack);
    if (thread.beside_fault && thread.beside_fault->time == incident_time) add(thread.beside_fault->stack);
    add(thread.origin.stack);
  }

  void add(const Process& process, Time time) {
    for (const Thread* thread : process.threads_at(time)) add(*thread, time);
    if (process.descriptor_loss && process.descriptor_loss->snapshot) add(process.descriptor_loss->snapshot->stack);
    if (process.cuda.dump) add(process.cuda.dump->stack);
    if (!process.fork) return;
    add(process.fork->stack);
    for (const ThreadLeftBehind& left : process.fork->left_behind) add(left.origin.stack);
  }

  void add(const Incident& incident) {
    add(*incident.process, incident.time);
    for (const StackRef& stack : cuda_stacks(*incident.process, incident.address(), incident.time)) add(stack);
    for (const StackRef& stack : xid_stacks(timeline_, *incident.process, incident.time)) add(stack);
    for (const StackRef& stack : load_stacks(incident)) add(stack);
    if (incident.fault() == nullptr) return;
    const Address pc = incident.fault()->snapshot.pc;
    for (const Address address : {incident.address().value_or(pc), pc}) {
      if (const Unmapping* gone = incident.process->memory.unmapping_before(address, incident.time)) add(gone->stack);
    }
  }

  // Whether a look shows a hang cannot be known before its stacks are.
  void add(const Look& look) {
    for (const ThreadLook& thread : look.threads) {
      add(thread.snapshot.stack);
      for (const Reading& reading : thread.readings) add(reading.stack);
    }
  }

  std::vector<StackRef> take() { return std::move(stacks_); }

 private:
  const Timeline& timeline_;
  std::unordered_set<StackId> seen_;
  std::vector<StackRef> stacks_;
};

std::vector<StackRef> needed_stacks(const Timeline& timeline, std::span<const Incident> incidents) {
  StackList list(timeline);
  for (const Incident& incident : incidents) list.add(incident);
  for (const auto& [key, process] : timeline.processes()) {
    for (const auto& look : process.looks) {
      list.add(*look);
      if (look->is_last()) {
        for (const auto& [tid, thread] : process.threads) list.add(thread.origin.stack);
      }
      if (process.fork && look->forked) list.add(process.fork->stack);
    }
    if (process.profile) {
      for (const SampledState& state : process.profile->states) list.add(state.thread.snapshot.stack);
    }
    if (process.exit || timeline.end_reason().empty()) continue;
    for (const StackRef& stack : cuda_stacks(process, std::nullopt, timeline.now())) list.add(stack);
  }
  return list.take();
}

}  // namespace

std::vector<StackRef> stacks_to_unwind(const Timeline& timeline, const std::vector<Incident>& incidents) {
  std::vector<StackRef> stacks = needed_stacks(timeline, incidents);
  std::erase_if(stacks, [&](const StackRef& stack) { return timeline.stack(stack) != nullptr; });
  return stacks;
}

std::vector<StackRef> stacks_of(const Timeline& timeline, const Incident& incident) {
  return needed_stacks(timeline, {&incident, 1});
}

}  // namespace tracegpu
