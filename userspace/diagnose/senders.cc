#include "diagnose/senders.h"

#include "timeline/signals.h"

#include "incidents/job/job.h"

namespace tracegpu {
namespace {

std::optional<Account> kernels_motive(const SignalStep& first) {
  const Signal& signal = *first.signal;
  const bool by_kernel = signal.code == SI_KERNEL;
  // The kernel sends these two in the name of the thread whose system call failed.
  const bool at_own_call = signal.code == SI_USER && signal.context && signal.context->pid == first.receiver->pid() &&
                           !signal.context_syscall.ends_with("kill");
  if (signal.number == SIGHUP && by_kernel) {
    return Account{"its terminal was closed, or its session ended, which sent SIGHUP",
                   "run it under tmux, setsid or the scheduler. nohup is not enough for a launcher such as torchrun, "
                   "which handles SIGHUP itself."};
  }
  if (signal.number == SIGQUIT && by_kernel)
    return Account{"Ctrl-\\ was typed at its terminal, which sent SIGQUIT", "none is needed, if that was intended."};
  if (signal.number == SIGXCPU && by_kernel)
    return Account{"it reached its limit on CPU time, and the kernel sent SIGXCPU", "raise the limit (ulimit -t).",
                   Confidence::observed, false, Blame::limit};
  if (signal.number == SIGXFSZ && at_own_call) {
    return Account{"it wrote past its limit on the size of a file, and the kernel sent SIGXFSZ",
                   "raise the limit (ulimit -f), or write smaller files.", Confidence::observed, false, Blame::limit};
  }
  if (signal.number == SIGPIPE && at_own_call) {
    return Account{"it wrote to a pipe or a socket whose reader had gone, and the kernel sent SIGPIPE",
                   "find out why the reader ended. To survive that, ignore SIGPIPE and handle EPIPE."};
  }
  if (signal.number == SIGALRM && !plays(*first.receiver, Role::timer) && sender_of(signal) == nullptr)
    return Account{"a timer ran out and sent SIGALRM, for which it had no handler",
                   "cancel the timer when its work is done, or handle the signal.", Confidence::observed, false,
                   Blame::job};
  return std::nullopt;
}

}  // namespace

std::optional<Account> motive_for(const Case& it, const std::vector<SignalStep>& chain) {
  const SignalStep& first = chain.back();
  const std::string signal = signal_name(first.signal->number);
  if (first.signal->number == SIGALRM && plays(*first.receiver, Role::timer) && chain.size() > 1) {
    return Account{fmt::format("it ran past the time limit of the timeout command (pid {}), which sent {}",
                               first.receiver->pid(), signal_name(chain[chain.size() - 2].signal->number)),
                   "if it was only slow, raise the limit. If it was stuck, its stacks show where.",
                   Confidence::observed,
                   true,
                   Blame::limit,
                   Action::unknown};
  }
  if (auto account = kernels_motive(first)) return account;
  const Actor* sender = sender_of(*first.signal);
  if (sender == nullptr || first.signal->context_exiting) return std::nullopt;
  const std::string who = fmt::format("{} (pid {})", sender->name, sender->pid);
  const Roles roles = roles_of(Described::program, sender->name);
  if (roles.has(Role::memory_monitor)) {
    return Account{fmt::format("the memory monitor {} sent {}, because the host was short of memory", who, signal),
                   "use less memory, or see that monitor's log and its thresholds.", Confidence::likely, false,
                   Blame::limit};
  }
  if (roles.has(Role::scheduler)) {
    return Account{fmt::format("the scheduler, {}, sent {}", who, signal),
                   "ask the scheduler why (sacct -j): a time limit, a preemption, scancel, or a task that failed on "
                   "another node.",
                   Confidence::observed,
                   true,
                   Blame::scheduler,
                   Action::unknown};
  }
  if (roles.has(Role::container_runtime)) {
    return Account{fmt::format("the container runtime, {}, sent {}", who, signal),
                   "see kubectl describe pod or docker events: an eviction, a failed probe, or a deletion.",
                   Confidence::observed,
                   true,
                   Blame::scheduler,
                   Action::unknown};
  }
  const bool is_traced = it.timeline.process(sender->pid, first.signal->time) != nullptr;
  if (first.signal->number == SIGHUP && !is_traced && (roles.has(Role::shell) || roles.has(Role::login))) {
    return Account{fmt::format("{} sent SIGHUP, as a shell does to its jobs when its terminal is closed", who),
                   "run it under tmux, setsid or the scheduler.", Confidence::likely};
  }
  if (is_traced || (!roles.has(Role::shell) && !roles.has(Role::person))) return std::nullopt;
  return Account{fmt::format("a person or a script sent {} from {}, as uid {}", signal, who, first.signal->context_uid),
                 "ask that user why.", Confidence::observed, true};
}

std::vector<Evidence> steps_of(const Case& it, const std::vector<SignalStep>& chain) {
  std::vector<Evidence> evidence;
  for (auto step = chain.rbegin(); step != chain.rend(); ++step) {
    const auto& [receiver, signal] = *step;
    const Actor* sender = sender_of(*signal);
    std::string from = sender != nullptr ? fmt::format("{} (pid {})", sender->name, sender->pid) : "the kernel";
    if (sender == nullptr && signal->context) {
      from += fmt::format(", as {} (pid {}) {}", signal->context->name, signal->context->pid,
                          signal->context_exiting    ? "exited"
                          : signal->number == SIGHUP ? "closed the terminal"
                                                     : "ran");
    }
    const std::string whom =
        receiver == &it.process ? "It" : fmt::format("{} (pid {})", receiver->name, receiver->pid());
    evidence.emplace_back(Citation{receiver->pid(), signal->target, signal->time},
                          fmt::format("{} got {} from {}{}.", whom, signal_name(signal->number), from,
                                      signal->time < it.incident.time ? ", " + it.ago(signal->time) : ""));
  }
  return evidence;
}

}  // namespace tracegpu
