#include "incidents/pruning.h"

#include <algorithm>
#include <set>

#include "incidents/job/ranks.h"

namespace tracegpu {
namespace {

// A failure that is yet to come may draw on these.
constexpr std::size_t recent_processes = 256;
constexpr std::size_t recent_threads = 256;
constexpr std::size_t recent_transfers = 4096;
constexpr std::size_t last_transfers_of_each = 8;

constexpr std::size_t bytes_between_prunings = 16 << 20;
constexpr std::size_t process_bytes = 6000;

using Processes = std::set<const Process*>;

void keep_with_ancestors(const Timeline& timeline, const Process* process, Processes& kept) {
  while (process != nullptr && kept.insert(process).second) process = timeline.parent_of(*process);
}

Processes processes_to_keep(const Timeline& timeline) {
  Processes kept;
  std::vector<const Process*> ended;
  for (const auto& [key, process] : timeline.processes()) {
    const bool bad_root = process.root == key && process.exit && process.exit->wait_status.value_or(0) != 0;
    if (process.exit && !may_have_failed(process) && !leads_rank(timeline, process) && !bad_root) {
      ended.push_back(&process);
      continue;
    }
    keep_with_ancestors(timeline, &process, kept);
    for (const Signal& signal : process.signals) {
      if (signal.context) keep_with_ancestors(timeline, timeline.process(signal.context->pid, signal.time), kept);
    }
  }
  std::ranges::sort(ended, std::greater(), [](const Process* process) { return process->exit->time; });
  ended.resize(std::min(ended.size(), recent_processes));
  for (const Process* process : ended) keep_with_ancestors(timeline, process, kept);
  return kept;
}

// Newest first. The receiver of each is added to `kept`.
std::vector<Transfer> transfers_to_keep(const Timeline& timeline, Processes& kept) {
  std::map<const Process*, std::size_t> counts;
  for (const Process* process : kept) {
    if (!process->exit || may_have_failed(*process)) counts[process] = 0;
  }
  const auto member = [&](const auto& end) { return end ? timeline.process(end->pid, end->time) : nullptr; };
  const auto needs = [&](const Process* process, const Transfer& transfer) {
    const auto count = counts.find(process);
    if (count == counts.end()) return false;
    const auto& loss = process->descriptor_loss;
    return count->second++ < last_transfers_of_each || (loss && loss->transfer == transfer.described().id);
  };
  std::vector<Transfer> transfers;
  const auto& all = timeline.transfers();
  for (std::size_t age = 0; age < all.size(); age++) {
    const Transfer& transfer = all[all.size() - 1 - age];
    const bool sender_needs = needs(member(transfer.send), transfer);
    if (!needs(member(transfer.receipt), transfer) && !sender_needs && age >= recent_transfers) continue;
    transfers.push_back(transfer);
    keep_with_ancestors(timeline, member(transfer.receipt), kept);
  }
  return transfers;
}

std::vector<Thread> ended_threads_to_keep(const Process& process) {
  // That a child has used the stack of a thread that stayed in its parent is a reason for doubt.
  std::set<Address> inherited;
  if (process.fork) {
    for (const ThreadLeftBehind& left : process.fork->left_behind) inherited.insert(left.origin.thread_pointer);
  }
  std::vector<Thread> kept;
  std::size_t left = process.ended_threads.size();
  for (const Thread& thread : process.ended_threads) {
    const auto saw = [&](Time time) { return thread.origin.started <= time && time <= thread.ended; };
    const bool witness = !thread.faults.empty() || thread.last || thread.beside_fault ||
                         thread.tid == leader_of(process.pid()) ||
                         (process.descriptor_loss && saw(process.descriptor_loss->time)) ||
                         std::ranges::any_of(process.cuda.sticky_errors,
                                             [&](const CudaStickyError& error) { return saw(error.call.began); });
    if (left-- <= recent_threads || inherited.erase(thread.origin.thread_pointer) > 0 || witness)
      kept.push_back(thread);
  }
  return kept;
}

void reinstate(Timeline& timeline, const std::shared_ptr<Process>& process) {
  timeline.apply({timeline.now(), process->pid(), {}, ProcessKnown{process}});
}

template <class Half>
void replay(Timeline& timeline, const std::optional<Witnessed<Half>>& end) {
  if (end) timeline.apply({end->time, end->pid, end->tid, end->what});
}

}  // namespace

void prune(Timeline& timeline) {
  Processes kept = processes_to_keep(timeline);
  const std::vector<Transfer> transfers = transfers_to_keep(timeline, kept);
  std::vector<std::shared_ptr<Process>> copies;
  for (const Process* process : kept) {
    copies.push_back(std::make_shared<Process>(*process));
    copies.back()->ended_threads = ended_threads_to_keep(*process);
  }
  timeline.forget_ended();

  // A receipt acts on its receiver, and makes one up if none is alive. So each process is brought to life while the
  // transfers are replayed, and is put back as it was afterwards.
  for (const auto& copy : copies) {
    if (copy->exit) reinstate(timeline, std::make_shared<Process>(Process{.key = copy->key}));
  }
  std::for_each(transfers.rbegin(), transfers.rend(), [&](const Transfer& transfer) {
    replay(timeline, transfer.send);
    replay(timeline, transfer.receipt);
  });
  for (const auto& copy : copies) reinstate(timeline, copy);
}

bool Growth::is_due_after(const Event& event, const Timeline& timeline) {
  if (bytes_ == 0) processes_kept_ = timeline.processes().size();
  const auto weight = Overloaded{
      [](const Forked& e) { return process_bytes + e.parent_threads * sizeof(ThreadLeftBehind); },
      [](const ProcessFound&) { return process_bytes; },
      [](const ThreadStarted&) { return 2 * sizeof(Thread); },
      [](const DescriptorsSent& e) { return sizeof(Transfer) + e.end.files.size() * sizeof(PassedFile); },
      [](const DescriptorsReceived& e) { return sizeof(Transfer) + e.end.files.size() * sizeof(PassedFile); },
      [](const auto&) { return std::size_t{32}; },
  };
  bytes_ += std::visit(weight, event.what);
  // Pruning copies what it keeps, so the more that is, the longer the wait: the cost stays linear.
  if (bytes_ < bytes_between_prunings + processes_kept_ * process_bytes) return false;
  bytes_ = 0;
  return true;
}

}  // namespace tracegpu
