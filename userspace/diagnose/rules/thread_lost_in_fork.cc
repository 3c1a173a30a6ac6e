// A child joins, or waits for, a thread that exists only in its parent.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

Finding blaming(const Case& it, const ThreadLeftBehind& thread, Confidence confidence, std::string summary,
                Evidence evidence) {
  const Fork& fork = *it.process.fork;
  const std::string origin = thread.origin.older_than_trace ? " before the trace" : it.from(thread.origin.stack);
  return {
      .id = "thread-lost-in-fork",
      .confidence = confidence,
      .summary = std::move(summary),
      .evidence = {std::move(evidence),
                   Evidence({thread.pid, thread.tid, thread.origin.started, thread.origin.stack},
                            fmt::format("Process {} started thread {}{}.", thread.pid, thread.tid, origin)),
                   Evidence(
                       it.its_fork(),
                       fmt::format("It was forked {}{}. A fork copies only one thread, and {} stayed in the parent.",
                                   it.ago(it.process.key.started), it.from(fork.stack), fork.left_behind.size()))},
      .advice = R"(start workers with "spawn" or "forkserver", or fork before those threads start or after they end.)",
      .explains = {"use-after-unmap", "concurrent-access"}};
}

Verdict touches_its_descriptor(const Case& it) {
  constexpr std::uint64_t descriptor_size = 2560;
  if (!it.address || it.site.mapping) return std::nullopt;
  for (const ThreadLeftBehind& left : it.process.fork->left_behind) {
    const Address descriptor = left.origin.thread_pointer;
    if (descriptor == Address{} || *it.address - descriptor >= descriptor_size) continue;
    // glibc hands the stacks of the lost threads to the child's new ones, and the child may have used one of those.
    const bool reused = std::ranges::any_of(it.process.ended_threads,
                                            [&](const Thread& own) { return own.origin.thread_pointer == descriptor; });
    const bool joins = *it.address == left.origin.join_word;
    const bool in_libc = !it.frames.empty() && is_runtime(it.frames[0]);
    return it.needing_history(
        blaming(it, left,
                reused    ? Confidence::possible
                : in_libc ? Confidence::observed
                          : Confidence::likely,
                fmt::format("it {} a thread that exists only in its parent", joins ? "joined" : "used"),
                fmt::format("The fault address is in glibc's structure for thread {}{}.", left.tid,
                            joins ? ", at the word that pthread_join reads" : "")));
  }
  return std::nullopt;
}

// The library that started a thread, if its stack is known.
std::string starter_of(const Timeline& timeline, const Origin& origin) {
  const Stack* stack = timeline.stack(origin.stack);
  const Frame* site = stack != nullptr ? call_site(*stack) : nullptr;
  return site != nullptr && !is_runtime(*site) ? site->module : std::string();
}

const ThreadLeftBehind* started_by(const Case& it, const std::string& module) {
  const auto& left = it.process.fork->left_behind;
  const auto is_its = [&](const Origin& origin) {
    return !module.empty() && starter_of(it.timeline, origin) == module;
  };
  // If it has started threads in the child too, those may be the ones that it is dealing with.
  const auto renewed = [&](const ThreadView& own) {
    return own.thread->tid != leader_of(it.process.pid()) && is_its(own.thread->origin);
  };
  const auto found = std::ranges::find_if(left, [&](const ThreadLeftBehind& thread) { return is_its(thread.origin); });
  return found != left.end() && std::ranges::none_of(it.threads, renewed) ? &*found : nullptr;
}

// While glibc still caches a lost thread's stack, pthread_join returns an error, and its callers abort.
Verdict fails_to_join(const Case& it) {
  const auto joins = [](const Frame& frame) {
    const auto has = [&](std::string_view word) { return frame.function.find(word) != std::string::npos; };
    return frame.kind == FrameKind::native && (has("join") || has("Join")) && (has("thread") || has("Thread"));
  };
  const auto join = std::ranges::find_if(it.frames, joins);
  if (!it.aborted() || join == it.frames.end()) return std::nullopt;
  const auto caller = std::find_if_not(join, it.frames.end(), is_runtime);
  const ThreadLeftBehind* left = caller != it.frames.end() ? started_by(it, caller->module) : nullptr;
  if (left == nullptr) return std::nullopt;
  return blaming(it, *left, Confidence::likely,
                 "it seems to have tried to join a thread that exists only in its parent",
                 fmt::format("It aborted under {}, and all the threads that {} had started were in the parent.",
                             describe(*join), caller->module));
}

bool waits_for_own_thread(const ThreadView& view) {
  constexpr std::uint64_t private_futex = 128;
  if (view.snapshot == nullptr || !view.snapshot->syscall || view.snapshot->syscall->name != "futex") return false;
  const auto& arguments = view.snapshot->syscall->arguments;
  // pthread_join's futex is not private: the kernel wakes it.
  const bool joins = view.stack != nullptr && std::ranges::any_of(view.stack->frames, [](const Frame& f) {
                       return f.function.starts_with("__pthread_clockjoin");
                     });
  return arguments.size() >= 4 && arguments[3] == Address{} && (joins || (number(arguments[1]) & private_futex) != 0);
}

Verdict hangs(const Case& it) {
  if (!it.ended_from_outside() || it.process.oom_kill || it.threads.empty()) return std::nullopt;
  // Each waits for another thread of this process, with no timeout, so none of them will ever run again.
  if (!std::ranges::all_of(it.threads, waits_for_own_thread)) return std::nullopt;
  const ThreadView& waiter = it.threads[0];
  const Frame* site = site_of(waiter);
  const ThreadLeftBehind* left = site != nullptr ? started_by(it, site->module) : nullptr;
  const Snapshot& wait = *waiter.snapshot;
  // A lock that the child made itself was never held in the parent.
  const Mapping* memory = it.process.memory.mapping_at(wait.syscall->arguments[0], it.incident.time);
  if (memory != nullptr && memory->since > it.process.key.started && memory->path.empty() && left == nullptr)
    return std::nullopt;
  // Thread ids can be compared only outside a pid namespace, but the first thread's is always the process's own.
  const auto& behind = it.process.fork->left_behind;
  const bool same_ids = it.process.inner_pid == it.process.pid();
  const auto owner = same_ids ? std::ranges::find(behind, wait.mutex_owner, &ThreadLeftBehind::tid) : behind.end();
  const bool held_here = wait.mutex_owner == leader_of(it.process.inner_pid) ||
                         (same_ids && (wait.mutex_owner == it.process.fork->by ||
                                       it.process.thread(wait.mutex_owner, it.incident.time) != nullptr));
  if (held_here) return std::nullopt;
  const std::string waiting = fmt::format("Thread {} was {}, with no timeout and no thread left to wake it.",
                                          waiter.thread->tid, whereabouts(waiter));
  if (owner != behind.end()) {
    return blaming(it, *owner, Confidence::observed,
                   "it hung, waiting for a lock that a thread of its parent held at the fork",
                   fmt::format("{} The mutex names thread {} as its owner.", waiting, owner->tid));
  }
  // With nothing to tie the wait to a lost thread, it may be a deadlock that needs no fork. The C library's own locks,
  // such as that of a FILE, are not left held by mistake.
  const bool in_libc_lock = waiter.stack != nullptr &&
                            std::ranges::count(waiter.stack->frames, "__lll_lock_wait_private", &Frame::function) > 0;
  Finding finding =
      blaming(it, left != nullptr ? *left : behind.back(),
              left != nullptr || in_libc_lock ? Confidence::likely : Confidence::possible,
              "it seems to have hung, waiting for a thread that exists only in its parent, or for a lock that one held",
              waiting);
  finding.outranks_symptoms = it.threads.size() == 1;
  return finding;
}

}  // namespace

Verdict thread_lost_in_fork(const Case& it) {
  if (!it.process.fork || it.process.fork->left_behind.empty()) return std::nullopt;
  for (const auto sign : {touches_its_descriptor, fails_to_join, hangs}) {
    if (Verdict verdict = sign(it)) return verdict;
  }
  return std::nullopt;
}

}  // namespace tracegpu::rules
