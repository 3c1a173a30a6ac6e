#include "timeline/event_applier.h"

#include <algorithm>

#include <utility>
#include "timeline/cuda/applier.h"
#include "timeline/launchers.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

void end_thread(Process& process, std::map<Tid, Thread>::iterator thread, Time time) {
  thread->second.ended = time;
  process.ended_threads.push_back(std::move(thread->second));
  process.threads.erase(thread);
}

void end_threads(Process& process, Time time) {
  while (!process.threads.empty()) end_thread(process, process.threads.begin(), time);
}

void remember(Process& process, Signal signal) {
  auto& signals = process.signals;
  signals.push_back(std::move(signal));
  if (signals.size() <= Process::remembered_signals) return;
  // A stream of timer signals must not push out the one that asked the process to stop.
  const auto routine = std::ranges::find_if(signals, [](const Signal& s) { return is_routine(s); });
  signals.erase(routine == signals.end() ? signals.begin() : routine);
}

std::vector<ThreadLeftBehind> threads_left_behind(const Process& parent, Tid forking) {
  constexpr std::size_t most = 4096;
  std::vector<ThreadLeftBehind> left;
  for (const auto& [tid, thread] : parent.threads) {
    if (tid != forking && left.size() < most) left.push_back({parent.pid(), tid, thread.name, thread.origin});
  }
  // The parent's memory still refers to the threads that its own fork left behind.
  if (parent.fork && left.size() + parent.fork->left_behind.size() <= most) {
    left.insert(left.end(), parent.fork->left_behind.begin(), parent.fork->left_behind.end());
  }
  return left;
}

}  // namespace

Process* EventApplier::living(Pid pid) {
  auto* process = const_cast<Process*>(timeline_.process(pid, Time::max()));
  return process != nullptr && !process->exit ? process : nullptr;
}

Process& EventApplier::begin_process(ProcessKey key, Pid parent) {
  if (Process* previous = living(key.pid); previous != nullptr && previous->key != key) {
    previous->exit = Exit{event_.time, std::nullopt};
  }
  const Process* traced_parent = living(parent);
  Process fresh{
      .key = key, .inner_pid = key.pid, .parent = parent, .root = traced_parent != nullptr ? traced_parent->root : key};
  timeline_.children_[parent].insert(key);
  return timeline_.processes_[key] = std::move(fresh);
}

Process& EventApplier::process() {
  if (Process* known = living(event_.pid)) return *known;
  Process& unknown = begin_process({event_.pid, event_.time}, Pid{});
  unknown.found = event_.time;
  return unknown;
}

Thread& EventApplier::thread() {
  Process& owner = process();
  const auto [entry, added] = owner.threads.try_emplace(event_.tid);
  if (added) entry->second = {.tid = event_.tid, .origin = {.started = owner.key.started, .older_than_trace = true}};
  return entry->second;
}

// The rings are drained one after another, so in a flood a record can come after newer ones. Applied then, it would
// blame the wrong thread, or bring back a mapping that had gone.
bool EventApplier::comes_in_time(Range range) {
  const Process* owner = timeline_.process(event_.pid, event_.time);
  if (owner == nullptr || event_.time >= std::max(owner->memory_as_of, owner->exit.value_or(Exit{}).time)) {
    Process& current = process();
    current.memory_as_of = std::max(current.memory_as_of, event_.time);
    return true;
  }
  for (auto& [key, other] : timeline_.processes_) {
    const bool inherited = key.started > event_.time && timeline_.is_ancestor(event_.pid, other);
    if (&other == owner || inherited) other.memory.forget(range);
  }
  return false;
}

void EventApplier::operator()(const Forked& forked) {
  if (forked.child == event_.pid) return;
  Process& child = begin_process({forked.child, forked.origin.started}, forked.parent);
  child.inner_pid = forked.inner_pid;
  child.name = forked.name;
  child.fork = Fork{event_.tid, forked.origin.stack, forked.shares_memory, forked.parent_threads, {}};
  child.threads[leader_of(forked.child)] = {
      .tid = leader_of(forked.child), .name = forked.name, .origin = forked.origin};
  Process* creator = living(event_.pid);
  if (creator == nullptr) return;
  child.program = creator->program;
  child.interpreter = creator->interpreter;
  if (!forked.shares_memory) child.cuda = cuda_after_fork(*creator);
  // If the fork's record is late, what the parent's memory held then is no longer known.
  if (event_.time >= creator->memory_as_of) {
    child.memory = forked.shares_memory ? creator->memory : creator->memory.forked(event_.time, event_.pid, event_.tid);
    creator->memory_as_of = event_.time;
  }
  if (!forked.shares_memory) child.fork->left_behind = threads_left_behind(*creator, event_.tid);
}

void EventApplier::operator()(const ProcessFound& found) {
  const ProcessKey key{event_.pid, found.started};
  if (const Process* known = living(event_.pid); known != nullptr && known->key == key) return;
  Process& process = begin_process(key, found.parent);
  process.inner_pid = found.inner_pid;
  process.found = event_.time;
  process.name = found.name;
  process.program = found.program;
  settle_ranks(timeline_.processes_, process);
}

void EventApplier::operator()(const ThreadStarted& started) {
  auto& threads = process().threads;
  // A scan may list a thread whose start was seen.
  if (started.origin.older_than_trace && threads.contains(event_.tid)) return;
  threads[event_.tid] = {.tid = event_.tid, .name = started.name, .origin = started.origin};
}

void EventApplier::operator()(const Executed& executed) {
  Process& owner = process();
  // Whichever thread called exec is now the only one, under the leader's id.
  Thread survivor{.tid = leader_of(owner.pid()), .name = executed.name, .origin = {.started = event_.time}};
  if (const auto leader = owner.threads.find(survivor.tid); leader != owner.threads.end()) {
    const Origin& origin = leader->second.origin;
    survivor.origin = {origin.started, origin.older_than_trace, origin.creator, origin.stack};
    owner.threads.erase(leader);
  }
  end_threads(owner, event_.time);
  owner.threads[survivor.tid] = survivor;
  owner.name = executed.name;
  owner.program = executed.program;
  owner.executed = event_.time;
  owner.found.reset();  // all of the new program is seen
  if (owner.fork) owner.fork->left_behind = {};
  owner.exceptions = {};
  settle_ranks(timeline_.processes_, owner);
}

void EventApplier::operator()(const RankSet& set) {
  Program& program = process().program;
  if (program.rank == set.rank && program.placing.source == "torchrun") return;
  program.rank = set.rank;
  program.placing = {
      .source = std::string(plain_rank_source), .set_by_itself = true, .under_slurm = program.placing.under_slurm};
  settle_ranks(timeline_.processes_, process());
}

void EventApplier::operator()(const ExceptionSeen& seen) { remember_exception(process().exceptions, seen); }

void EventApplier::operator()(const OutsideCall& call) {
  if (Process* owner = living(event_.pid)) remember_call(owner->calls, call);
}

void EventApplier::operator()(const FabricState& fabric) {
  if (Process* owner = living(event_.pid)) owner->fabric = fabric;
}

void EventApplier::operator()(const MemoryCleared& /*cleared*/) {
  process().interpreter.reset();
  process().memory = {};
  process().cuda = {.sticky_errors = std::move(process().cuda.sticky_errors)};
}

void EventApplier::operator()(const Interpreter& interpreter) { process().interpreter = interpreter; }

void EventApplier::operator()(const Renamed& renamed) {
  if (living(event_.pid) == nullptr) return;
  thread().name = renamed.name;
  if (event_.tid == leader_of(event_.pid)) process().name = renamed.name;
}

void EventApplier::operator()(const ThreadExited& /*exited*/) {
  Process* owner = living(event_.pid);
  if (owner == nullptr) return;
  if (const auto found = owner->threads.find(event_.tid); found != owner->threads.end()) {
    end_thread(*owner, found, event_.time);
  }
}

void EventApplier::operator()(const ProcessExited& exited) {
  Process& owner = process();
  end_threads(owner, event_.time);
  owner.name = exited.name;
  owner.exit = Exit{event_.time, exited.wait_status, exited.in_another_job};
  // Only a report needs the mappings of a process that has gone, and a trace may hold a million that ended well.
  const bool faulted = std::ranges::any_of(owner.ended_threads, [](const Thread& t) { return !t.faults.empty(); });
  if (faulted || owner.fatal_signal() != 0 || (exited.wait_status != 0 && owner.limits)) return;
  owner.memory = {};
  owner.received_memory = {};
}

void EventApplier::operator()(const Mapping& mapping) {
  if (!mapping.older_than_trace && !comes_in_time(mapping.range)) return;
  Mapping timed = mapping;
  timed.since = event_.time;
  process().memory.map(std::move(timed));
}

void EventApplier::operator()(const Unmapped& unmapped) {
  if (!comes_in_time(unmapped.range)) return;
  process().memory.unmap({unmapped.range, unmapped.how, event_.time, event_.pid, event_.tid, unmapped.stack, {}});
}

void EventApplier::operator()(const ForkAdvised& advised) {
  if (comes_in_time(advised.range)) process().memory.set_forked(advised.range, advised.copied);
}

void EventApplier::operator()(const LibraryLoad& load) {
  if (Process* owner = living(event_.pid))
    owner->memory.note_load({load.code, event_.time, event_.pid, event_.tid, load.stack});
}

void EventApplier::operator()(const Signal& signal) {
  // The target may be outside the trace.
  Process* target = living(event_.pid);
  if (target == nullptr) return;
  Signal timed = signal;
  timed.time = event_.time;
  timed.target = event_.tid;
  remember(*target, std::move(timed));
}

void EventApplier::operator()(const SignalTaken& taken) {
  Process& owner = process();
  const auto sent = std::find_if(owner.signals.rbegin(), owner.signals.rend(), [&](const Signal& s) {
    return s.fate == SignalFate::queued && s.number == taken.number && s.code == taken.code &&
           (s.to_process || s.target == event_.tid);
  });
  if (sent != owner.signals.rend()) {
    sent->fate = taken.fate;
    sent->target = event_.tid;
    return;
  }
  remember(owner, {.number = taken.number,
                   .code = taken.code,
                   .time = event_.time,
                   .target = event_.tid,
                   .fate = taken.fate,
                   .address = taken.address});
}

void EventApplier::operator()(const OomKill& kill) { process().oom_kill.emplace(kill).time = event_.time; }

void EventApplier::operator()(const CodeChanged& changed) { process().changed_code.push_back(changed); }

void EventApplier::operator()(const AbortTexts& texts) {
  auto& kept = process().abort_texts;
  kept.push_back(texts);
  if (kept.size() > AbortTexts::remembered) kept.erase(kept.begin());
}

void EventApplier::operator()(const Limits& limits) { process().limits = limits; }

void EventApplier::operator()(const Fault& fault) { thread().faults.push_back(fault); }

void EventApplier::operator()(const FaultMapping& found) { thread().fault_mapping = found; }

void EventApplier::operator()(const ThreadSeen& seen) {
  // A look at a thread can sort after that thread's own exit.
  const Process* owner = living(event_.pid);
  const bool glance = seen.snapshot.moment == Moment::beside_fault || seen.snapshot.moment == Moment::trace_end;
  if (glance && (owner == nullptr || !owner->threads.contains(event_.tid))) return;

  Thread& subject = thread();
  subject.name = seen.name;
  if (seen.snapshot.moment == Moment::descriptor_loss) {
    auto& loss = process().descriptor_loss;
    if (loss && !loss->snapshot && loss->tid == event_.tid) loss->snapshot = seen.snapshot;
  } else if (seen.snapshot.moment == Moment::cuda_error) {
    if (subject.at_cuda_errors.size() < 16) subject.at_cuda_errors.push_back(seen.snapshot);
  } else if (seen.snapshot.moment == Moment::beside_fault) {
    subject.beside_fault = seen.snapshot;
  } else if (seen.snapshot.moment != Moment::fault) {
    if (!glance || !subject.last) subject.last = seen.snapshot;
  } else if (!subject.faults.empty()) {
    subject.faults.back().snapshot = seen.snapshot;
  }
}

// A look may be handed in long after it was taken, when its process has already ended.
void EventApplier::operator()(const Looked& looked) {
  auto* owner = looked.look ? const_cast<Process*>(timeline_.process(event_.pid, looked.look->time)) : nullptr;
  if (owner == nullptr) return;
  if (!owner->program.rank && owner->program.placing.source.empty() && !owner->program.placing.launcher_rank)
    owner->program.rank = looked.look->rank;
  // The order in which mp.spawn started its processes gives way to what their own code says.
  if (owner->program.placing.set_by_itself && looked.look->rank) owner->program.rank = looked.look->rank;
  owner->looks.push_back(looked.look);
  if (owner->looks.size() > Process::remembered_looks) owner->looks.erase(owner->looks.begin());
}

void EventApplier::operator()(const MovedAgain& moved) {
  auto* owner = const_cast<Process*>(timeline_.process(event_.pid, event_.time));
  if (owner == nullptr) return;
  owner->moved_again.push_back(moved);
  if (owner->moved_again.size() > Process::remembered_looks) owner->moved_again.erase(owner->moved_again.begin());
}

void EventApplier::operator()(const Profiled& profiled) {
  auto* owner =
      profiled.profile ? const_cast<Process*>(timeline_.process(event_.pid, profiled.profile->began)) : nullptr;
  if (owner != nullptr) owner->profile = profiled.profile;
}

void EventApplier::operator()(const StackUnwound& unwound) { classify(timeline_.stacks_[unwound.id] = unwound.stack); }

void EventApplier::operator()(const Lost& lost) { timeline_.losses_[lost.source] = lost.total; }

void EventApplier::operator()(const Checkpoint& /*checkpoint*/) {
  timeline_.window_start_ = event_.time;
  // Those that are still alive are about to be named again.
  for (auto& [key, process] : timeline_.processes_) {
    if (!process.exit) process.exit = Exit{event_.time, std::nullopt};
  }
}

void EventApplier::operator()(const ProcessKnown& known) {
  if (!known.process) return;
  timeline_.children_[known.process->parent].insert(known.process->key);
  Process& process = timeline_.processes_[known.process->key] = *known.process;
  for (ExceptionSeen& seen : std::exchange(process.exceptions, {}))
    remember_exception(process.exceptions, std::move(seen));
}

void EventApplier::operator()(const TraceEnded& ended) { timeline_.end_reason_ = ended.reason; }

void EventApplier::operator()(const CudaRecorder& recorder) { process().cuda.recorder = recorder; }
void EventApplier::operator()(const CudaCall& call) { apply_cuda(process(), call); }
void EventApplier::operator()(const CudaThreadSeen& seen) { apply_cuda(process(), event_.tid, event_.time, seen); }
void EventApplier::operator()(const CudaBacklog& backlog) { apply_cuda(process(), backlog); }
void EventApplier::operator()(const GpuCensus& census) { process().cuda.census = census; }

// One that was given beside a recording comes after its process's exit, and takes the place of one that was not read.
void EventApplier::operator()(const GpuDump& dump) {
  const Process* owner = timeline_.process(event_.pid, event_.time);
  if (owner == nullptr) return;
  std::optional<GpuDump>& kept = timeline_.processes_.at(owner->key).cuda.dump;
  const Stack* read = kept ? timeline_.stack(kept->stack) : nullptr;
  if (!kept || (read != nullptr && !read->gpu)) kept = dump;
}

void EventApplier::operator()(const NcclRecorder& recorder) { process().cuda.nccl.recorder = recorder; }
void EventApplier::operator()(const NcclCommunicator& communicator) { apply_nccl(process().cuda.nccl, communicator); }
void EventApplier::operator()(const GpuXid& xid) { apply_xid(timeline_.xids_, xid); }

}  // namespace tracegpu
