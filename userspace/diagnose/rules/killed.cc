// Another process, or the kernel, sent a fatal signal. It is a symptom if only the sender is known, and not the reason.
#include <fmt/format.h>

#include "diagnose/circumstances.h"
#include "diagnose/exception_evidence.h"
#include "diagnose/rule_list.h"
#include "diagnose/senders.h"
#include "timeline/signals.h"

namespace tracegpu::rules {
namespace {

// Who sent a signal is not why.
Account bare(std::string summary, std::string advice) {
  return {std::move(summary), std::move(advice), Confidence::observed, true};
}

// `chain` is empty if the sending was not seen.
std::optional<Account> account_of(const Case& it, const std::vector<SignalStep>& chain) {
  const Signal* sent = it.incident.sent();
  const std::string signal = signal_name(it.incident.signal());
  if (it.incident.signal() == SIGSYS && it.incident.code() == 1) {
    return Account{"its seccomp filter forbade a system call",
                   "allow the call in the container's or the service's seccomp profile."};
  }
  if (sent == nullptr || !it.ended_from_outside()) return std::nullopt;
  if (auto account = motive_for(it, chain)) return account;
  if (!sent->context)
    return bare("the kernel sent it " + signal, "look for what makes the kernel send that signal, such as a timer.");
  if (const Actor* first = sender_of(*chain.back().signal); first != nullptr && first->name != sent->context->name) {
    return bare(
        fmt::format("{} (pid {}, uid {}) sent {} to {} (pid {}), which led to its {}", first->name, first->pid,
                    chain.back().signal->context_uid, signal_name(chain.back().signal->number),
                    chain.back().receiver->name, chain.back().receiver->pid(), signal),
        fmt::format(
            "find out why {} sent the signal. The usual reasons are a timeout, a watchdog, a scheduler or a person.",
            first->name));
  }
  const Actor& context = *sent->context;
  if (only_its_thread_exited(*sent)) {
    return Account{
        fmt::format("the kernel killed it, as it had asked with PR_SET_PDEATHSIG, because the thread that forked it "
                    "ended: thread {} of process {}",
                    context.tid, context.pid),
        "start it from a thread that outlives it, such as the main one. PR_SET_PDEATHSIG follows the thread that "
        "forked, and not its process.",
        Confidence::observed, false, Blame::job};
  }
  if (sent->context_exiting) {
    const bool container = sent->code == SI_KERNEL;
    return Account{
        fmt::format("the kernel killed it when {} (pid {}) exited, {}", context.name, context.pid,
                    container ? "which was the init of its pid namespace" : "as it had asked with PR_SET_PDEATHSIG"),
        fmt::format("find out why process {} ended.", context.pid)};
  }
  if (it.incident.sender() == nullptr) {
    if (context.pid != it.process.pid()) return bare("the kernel killed it", "dmesg may say why.");
    return Account{"the kernel killed it while it was running, as it does at a limit on CPU time",
                   "check ulimit -t and RLIMIT_RTTIME, and dmesg.", Confidence::likely};
  }
  if (context.pid == it.process.pid())
    return bare(fmt::format("its own thread {} sent it {}", context.tid, signal), "see that thread's stack.");
  const auto raised_a_timeout = [&](const Consequence& each) {
    return each.process->pid() == context.pid && each.exception != nullptr && each.exception->type == "TimeoutExpired";
  };
  if (std::ranges::any_of(it.incident.consequences, raised_a_timeout)) {
    return Account{fmt::format("it ran past a timeout, so {} (pid {}) killed it and raised TimeoutExpired",
                               context.name, context.pid),
                   "see below what it was doing when its time ran out, or give it longer.", Confidence::likely};
  }
  const bool inside = it.timeline.process(context.pid, it.incident.time) != nullptr;
  const std::string who = context.pid == it.process.parent ? "its parent"
                          : inside                         ? "a process of the job"
                                                           : "a process outside the trace";
  const std::string how = sent->context_syscall == "write" ? "killed its cgroup" : "sent it " + signal;
  return bare(
      fmt::format("{}, {} (pid {}, uid {}), {}", who, context.name, context.pid, sent->context_uid, how),
      fmt::format(
          "find out why {} sent the signal. The usual reasons are a timeout, a watchdog, a scheduler or a person.",
          context.name));
}

// A worker's main thread often only waits, while another runs the user's code.
const ThreadView* thread_that_matters(const Case& it) {
  const auto in_users_code = std::ranges::find_if(it.threads, [](const ThreadView& thread) {
    const Frame* line = thread.stack != nullptr ? users_line(thread.stack->frames) : nullptr;
    return thread.snapshot != nullptr && line != nullptr;
  });
  if (in_users_code != it.threads.end()) return &*in_users_code;
  return !it.threads.empty() && it.threads[0].snapshot != nullptr ? it.threads.data() : nullptr;
}

}  // namespace

Verdict killed(const Case& it) {
  const auto chain = it.incident.sent() != nullptr ? trace_back(it.timeline, it.process, *it.incident.sent())
                                                   : std::vector<SignalStep>();
  const auto account = account_of(it, chain);
  if (!account) return std::nullopt;
  Finding finding{.id = "killed",
                  .confidence = account->confidence,
                  .summary = account->summary,
                  .advice = account->advice,
                  .symptom = account->symptom,
                  .blame = account->blame,
                  .action = account->action};
  // That a SIGKILL followed a SIGTERM is told below.
  if (std::ranges::any_of(chain, [&](const SignalStep& step) { return step.receiver != &it.process; }))
    finding.evidence = steps_of(it, chain);
  if (const auto* kill = std::get_if<Kill>(&it.incident.what); kill != nullptr && kill->raised) {
    const auto& frames = kill->raised->exception->traceback.frames;
    finding.evidence.emplace_back(fmt::format("It handled the signal, and {} it died of {}{}.",
                                              it.ago(kill->raised->time), describe(*kill->raised->exception),
                                              frames.empty() ? "" : ", raised in " + python_place(frames)));
  } else if (kill != nullptr && kill->handled && it.process.exit) {
    finding.evidence.emplace_back(fmt::format("It handled the signal, and ended with {}, {}.",
                                              describe_exit(*it.process.exit), it.ago(it.process.exit->time)));
  }
  if (const Actor* sender = it.incident.sender();
      sender != nullptr && sender->pid != it.process.pid() && !it.incident.sent()->context_exiting) {
    const Process* traced = it.timeline.process(sender->pid, it.incident.time);
    const auto& command = traced != nullptr ? traced->program.arguments : it.incident.sent()->context_command;
    if (!command.empty())
      finding.evidence.emplace_back(
          fmt::format("The sender's command was: {}", shortened(fmt::format("{}", fmt::join(command, " ")), 200)));
  }
  if (const Signal* sent = it.incident.sent(); sent != nullptr && sent->target_resident > 0)
    finding.evidence.emplace_back(fmt::format("It held {} of memory.", format_size(sent->target_resident)));
  for (const Signal& signal : it.process.signals) {
    if (signal.number != SIGTERM || signal.time > it.incident.time || &signal == it.incident.sent()) continue;
    finding.evidence.push_back(
        Evidence({it.process.pid(), signal.target, signal.time},
                 fmt::format("It had been sent SIGTERM {}, and had not exited.", it.ago(signal.time))));
    break;
  }
  if (const ThreadView* thread = thread_that_matters(it)) {
    const Frame* line = thread->stack != nullptr ? users_line(thread->stack->frames) : nullptr;
    finding.evidence.emplace_back(
        fmt::format("Thread {} was {}{}.", thread->thread->tid, whereabouts(*thread),
                    line != nullptr && line != site_of(*thread) ? ", under " + describe(*line) : ""));
  }
  return finding;
}

}  // namespace tracegpu::rules
