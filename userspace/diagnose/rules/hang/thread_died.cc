// A thread waits for something that a thread or a task which has ended was to provide.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/waits/motion.h"

namespace tracegpu::rules {
namespace {

Finding finding_on_death(const Case& it, const std::string& death) {
  Finding finding = finding_on_chain(it, "thread-died", fmt::format("{}, but {}", end_of_chain(hang_of(it)), death),
                                     "find out what ended that thread or task. Pass such an exception on to whoever "
                                     "waits for its work, or give that wait a timeout.");
  finding.explains = {"no-progress", "polls"};
  return finding;
}

// Only a trace that was running at the time has the exception of a thread.
Verdict from_history(const Case& it, const Waiter& end) {
  const auto& all = end.process->exceptions;
  const auto seen = std::find_if(all.rbegin(), all.rend(), [&](const ExceptionSeen& each) {
    return ended_thread(each) && each.time < end.look->time;
  });
  if (seen == all.rend()) return std::nullopt;
  const PythonException& exception = seen->chain.front();
  Finding finding =
      finding_on_death(it, fmt::format("its thread {} has died of \"{}\"", seen->tid, describe(exception)));
  const Frame* line = users_line(exception.traceback.frames);
  finding.evidence.emplace_back(
      Citation{end.process->pid(), seen->tid, seen->time},
      fmt::format("That was raised {} before the hang was seen, in {}.", format_duration(end.look->time - seen->time),
                  describe(line != nullptr ? *line : exception.traceback.frames.front())));
  // A thread that died long before the wait began may have had nothing to do with it.
  if (standing_since(end) - seen->time > 1min) finding.confidence = Confidence::possible;
  return finding;
}

Verdict from_variables(const Case& it, const Waiter& end) {
  const auto& ended = end.thread->ended_work;
  if (ended.empty()) return std::nullopt;
  const auto failed = std::ranges::find_if(ended, [](const EndedWork& each) { return each.exception.has_value(); });
  if (failed != ended.end()) {
    const HandledException exception = failed->exception.value_or(HandledException{});
    return finding_on_death(
        it, fmt::format("one of its tasks has failed with \"{}\" in {}", describe(exception), exception.raised_in));
  }
  Finding finding = finding_on_death(it, fmt::format("its thread \"{}\" has ended", ended.front().name));
  finding.evidence.emplace_back("If an exception ended that thread, Python has printed it on the job's stderr.");
  finding.confidence = Confidence::possible;
  return finding;
}

}  // namespace

Verdict thread_died(const Case& it) {
  const Hang& hang = hang_of(it);
  const Waiter& end = hang.end();
  const bool waits_within =
      ends_at(hang, Obstacle::unknown) && (end.wait().kind == WaitKind::python_lock || !end.thread->tasks.empty());
  if (!waits_within && !(ends_at(hang, Obstacle::polls) && end.thread->paths.empty())) return std::nullopt;
  Verdict verdict = from_history(it, end);
  return verdict ? verdict : from_variables(it, end);
}

}  // namespace tracegpu::rules
