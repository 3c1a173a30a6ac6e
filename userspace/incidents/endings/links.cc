#include "incidents/endings/links.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "incidents/endings/complaint.h"
#include "incidents/endings/signal_chain.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A wrapper reacts to its child's end as soon as it has reaped it.
constexpr Duration echo_delay = 2s;

// As a shell reports it.
int shell_status_of(const Process& process) {
  const int status = process.exit.value_or(Exit{}).wait_status.value_or(0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool was_killed_by(const Timeline& timeline, const Incident& failure, const Process& process) {
  const Actor* killer = failure.is<Kill>() ? killer_of(failure) : nullptr;
  const Process* sender = killer != nullptr ? timeline.process(killer->pid, failure.time) : nullptr;
  return sender != nullptr && (sender == &process || (plays(*sender, Role::killer) && sender->parent == process.pid()));
}

// Whether the parent went on to other real work after this child had failed.
bool carried_on_after(const Timeline& timeline, const Process& parent, Time end) {
  return std::ranges::any_of(timeline.children_of(parent), [&](const Process* later) {
    return later->key.started > end && later->exit &&
           ((later->interpreter && later->executed) || later->exit->time - later->key.started > 500ms);
  });
}

// When its parent could first have known. The exit hook runs before a process's memory is freed.
Time time_told(const Process& parent, const Incident& child) {
  const auto told = std::ranges::find_if(parent.signals, [&](const Signal& signal) {
    return signal.number == SIGCHLD && signal.time >= end_of(child) && signal.context &&
           signal.context->pid == child.process->pid();
  });
  return told != parent.signals.end() ? told->time : end_of(child);
}

// Jobs end their own workers all the time, so that is a failure only if the job then fails.
bool is_routine_kill(const Timeline& timeline, const Incident& kill) {
  const Process& process = *kill.process;
  const Actor* actor = killer_of(kill);
  const Process* killer = actor != nullptr ? timeline.process(actor->pid, kill.time) : nullptr;
  if (killer == nullptr || killer->root != process.root || was_launched(timeline, process)) return false;
  const Actor* first_sender = sender_of(*trace_back(timeline, process, *kill.sent()).back().signal);
  if (first_sender == nullptr || timeline.process(first_sender->pid, kill.time) == nullptr) return false;
  if (leads_rank(timeline, process) && !timeline.is_ancestor(killer->pid(), process)) return false;
  const Duration span = carries_job(timeline, process) ? aftermath : echo_delay;
  const auto fails_soon = [&](const Process* other) {
    return other != &process && ended_badly(*other) && other->exit->time >= kill.time &&
           other->exit->time - kill.time < span;
  };
  for (const Process* above = timeline.parent_of(process); above != nullptr; above = timeline.parent_of(*above)) {
    if (fails_soon(above)) return kill.signal() != SIGKILL && !leads_rank(timeline, process) && killer == above;
  }
  return true;
}

// As in `trace-gpu -- yes | head`.
bool reader_of_output_left(const Incident& failure) {
  if (failure.signal() != SIGPIPE || failure.sent() == nullptr || !failure.sent()->context) return false;
  const Thread* writer = failure.process->thread(failure.sent()->context->tid, failure.time);
  const Syscall* call = writer != nullptr && writer->last && writer->last->syscall ? &*writer->last->syscall : nullptr;
  return call == nullptr || (!call->arguments.empty() && call->arguments[0] == Address{1});
}

}  // namespace

Time end_of(const Incident& failure) { return failure.process->exit ? failure.process->exit->time : failure.time; }

const Actor* killer_of(const Incident& failure) {
  const Signal* sent = failure.sent();
  if (sent == nullptr || failure.process->oom_kill) return nullptr;
  const Actor* killer = sent->context_exiting && sent->context ? &*sent->context : failure.sender();
  return killer != nullptr && killer->pid != failure.process->pid() ? killer : nullptr;
}

bool stands_alone(const Timeline& timeline, const Incident& failure) {
  const Process& process = *failure.process;
  if (const auto& subject = timeline.header().subject;
      subject && subject->process == process.key && subject->time == failure.time)
    return true;
  if (failure.is<Exception>() || failure.is<FailedExit>()) {
    if (!ended_badly(process) && process.exit) return false;
    // A script that ends with the program that it runs has failed of that program's exception.
    const Process* top = failure.is<Exception>() ? top_through_wrappers(timeline, process) : nullptr;
    return carries_job(timeline, process) ||
           (top != nullptr && ended_badly(*top) && top->exit->time - end_of(failure) < echo_delay);
  }
  if (!failure.is<Kill>() || process.oom_kill) return true;
  if (is_routine_kill(timeline, failure)) return false;
  return failure.signal() == SIGKILL || (carries_job(timeline, process) && !reader_of_output_left(failure));
}

bool plays_out(const Incident& later, const Incident& earlier) {
  if (const auto* raised = std::get_if<Exception>(&earlier.what)) return later.signal() != 0 && !raised->passed_on;
  if (!later.is<Exception>() && !later.is<FailedExit>()) return false;
  return !earlier.is<DescriptorsLost>() || later.time - earlier.time < aftermath;
}

bool repeats_signal(const Incident& failure, const Incident& child) {
  const Actor* sender = failure.sender();
  return sender != nullptr && sender->pid == failure.process->pid() && child.process->exit &&
         child.process->fatal_signal() == failure.signal() && end_of(child) <= failure.time &&
         failure.time - end_of(child) < echo_delay;
}

bool passes_status_on(const Timeline& timeline, const Incident& failure, const Incident& child) {
  const auto* exit = std::get_if<FailedExit>(&failure.what);
  if (exit == nullptr || !ended_badly(*child.process) || end_of(child) > end_of(failure)) return false;
  const bool same_status = exit->status == shell_status_of(*child.process);
  const Duration delay = failure.time - end_of(child);
  constexpr int timed_out = 124;
  if (was_killed_by(timeline, child, *failure.process))
    return delay < echo_delay && (same_status || exit->status == timed_out);
  if (carries_job(timeline, *child.process)) return delay < aftermath;
  if (delay > echo_delay || carried_on_after(timeline, *failure.process, end_of(child))) return false;
  // A program that went on for a while, and then chose a status of its own, had expected its helper to fail.
  constexpr Duration time_to_relay = 100ms;
  const Process& parent = *failure.process;
  // A worker runs the parent's own code, even if multiprocessing has started it with an exec.
  const auto* raised = std::get_if<Exception>(&child.what);
  const bool is_command = child.process->executed && !(raised != nullptr && ended_child(*raised->seen));
  if (!plays(parent, Role::wrapper) && is_command && (child.signal() == 0 || !same_status) &&
      failure.time - time_told(parent, child) > time_to_relay)
    return false;
  // An exception or a signal is worth following even where the status was changed, as by `|| exit 1`.
  return (same_status && exit->message.empty()) ||
         (!child.is<FailedExit>() && child.signal() != SIGPIPE && (exit->message.empty() || !is_command));
}

int tells_of(const Timeline& timeline, const Incident& exception, std::string_view words, const Incident& descendant) {
  const auto& raised = std::get<Exception>(exception.what);
  const auto* theirs = std::get_if<Exception>(&descendant.what);
  if (theirs != nullptr && (theirs->seen == raised.passed_from || quotes(raised.chain, theirs->chain[0]))) return 3;
  const Complaint complaint = complaint_of(exception);
  const Process& process = *descendant.process;
  if (complaint == Complaint::none || complaint == Complaint::timeout || !ended_badly(process)) return 0;
  // Of a command that only returned a status, the exception with its traceback says more.
  if (descendant.is<FailedExit>() && process.executed && !process.interpreter && !carries_job(timeline, process) &&
      words_of(descendant).size() < 8)
    return 0;
  const bool by_its_hand = was_killed_by(timeline, descendant, *exception.process);
  constexpr int smallest_telling_pid = 256;
  const auto is_named = [&](Pid pid) {
    return number(pid) >= smallest_telling_pid && names_number(words, number(pid));
  };
  if (!by_its_hand && (is_named(process.pid()) || is_named(process.inner_pid))) return 3;
  if (by_its_hand) return complaint == Complaint::killed_process && exception.time - end_of(descendant) < 10s ? 1 : 0;
  if (exception.time - end_of(descendant) > 10s) return 0;
  if (complaint == Complaint::killed_process) return descendant.signal() != 0 || !process.executed ? 2 : 0;
  // A command that was run to its end holds no connection.
  const bool was_a_peer = !process.executed || descendant.signal() != 0 || exception.time - end_of(descendant) < 1s;
  return complaint == Complaint::failed_process || was_a_peer ? 2 : 0;
}

bool is_cleanup(const Timeline& timeline, const Incident& failure, const Incident& first,
                const std::vector<const Process*>& followers) {
  const Actor* killer = killer_of(failure);
  if (killer == nullptr || !failure.process->alive_at(first.time) || failure.time < first.time) return false;
  if (failure.time - end_of(first) > aftermath) return false;
  // A script does its killing through programs that it starts for the purpose.
  Pid launcher = killer->pid;
  for (const Process* tool = timeline.process(launcher, failure.time);
       tool != nullptr && tool->key.started > first.time; tool = timeline.parent_of(*tool)) {
    launcher = tool->parent;
  }
  return first.process->pid() == launcher || std::ranges::count(followers, launcher, &Process::pid) > 0 ||
         (timeline.is_ancestor(launcher, *first.process) && timeline.is_ancestor(launcher, *failure.process));
}

bool killed_together(const Timeline& timeline, const Incident& one, const Incident& other) {
  if (!one.is<Kill>() || !other.is<Kill>() || !share_a_job(*one.process, *other.process)) return false;
  if (one.process->oom_kill && other.process->oom_kill) {
    const OomKill &a = *one.process->oom_kill, &b = *other.process->oom_kill;
    // The kernel may choose a second victim before the first one's memory is free.
    return a.cgroup_limit == b.cgroup_limit &&
           std::chrono::abs(a.time - b.time) < (a.whole_group && b.whole_group ? 10s : 1s);
  }
  if (one.sent() == nullptr || other.sent() == nullptr) return false;
  const Signal& a = *trace_back(timeline, *one.process, *one.sent()).back().signal;
  const Signal& b = *trace_back(timeline, *other.process, *other.sent()).back().signal;
  if (&a == &b) return true;
  if (std::chrono::abs(a.time - b.time) > echo_delay || a.code != b.code) return false;
  if (!a.context || !b.context) return a.number == b.number && (a.number == SIGHUP || a.number == SIGQUIT);
  // The kernel sends SIGPIPE and SIGXFSZ in the name of the process itself.
  if (a.context->pid == one.process->pid() && a.code != SI_KERNEL) return false;
  return a.context->name == b.context->name && a.context_uid == b.context_uid &&
         (a.context->pid == b.context->pid || timeline.process(a.context->pid, a.time) == nullptr ||
          is_known_as(Role::killer, a.context->name));
}

bool raised_alike(const Incident& one, const Incident& other) {
  if (!one.is<Exception>() || !other.is<Exception>()) return false;
  const PythonException &a = std::get<Exception>(one.what).chain[0], &b = std::get<Exception>(other.what).chain[0];
  const auto place = [](const PythonException& e) {
    return e.traceback.frames.empty() ? "" : describe(e.traceback.frames[0]);
  };
  return a.type == b.type && place(a) == place(b);
}

}  // namespace tracegpu
