#include "diagnose/exception_evidence.h"

#include "diagnose/abort_evidence.h"
#include "diagnose/circumstances.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

std::string in_place(std::span<const Frame> frames) { return frames.empty() ? "" : " in " + python_place(frames); }

const char* words_for(ChainLink link) {
  return link == ChainLink::cause    ? "It was caused by"
         : link == ChainLink::member ? "The first in the group was"
                                     : "It was raised while handling";
}

void add_chain(const Exception& raised, std::vector<Evidence>& evidence) {
  for (const PythonException& earlier : raised.chain.subspan(1)) {
    // Such a link only carries the text of a worker's traceback.
    if (earlier.type.ends_with("RemoteTraceback")) continue;
    evidence.emplace_back(
        fmt::format("{} {}{}.", words_for(earlier.link), describe(earlier), in_place(earlier.traceback.frames)));
  }
}

}  // namespace

std::string python_place(std::span<const Frame> frames) {
  const Frame* own = users_line(frames);
  const bool is_gap = frames[0].function.empty() && frames[0].file.empty();
  return (is_gap ? "a frame that could not be read" : describe(frames[0])) +
         (own != nullptr && own != frames.data() ? ", under " + describe(*own) : "");
}

std::vector<Evidence> story_of_exception(const Case& it) {
  const auto& raised = std::get<Exception>(it.incident.what);
  std::vector<Evidence> evidence;
  const auto& frames = raised.traceback->frames;
  if (!frames.empty()) evidence.emplace_back(fmt::format("It was raised in {}.", python_place(frames)));
  if (const auto quoted = quoted_traceback(raised.chain); !quoted.empty())
    evidence.emplace_back(fmt::format("It quotes an earlier traceback, which ends in {}.", python_place(quoted)));
  add_chain(raised, evidence);
  if (raised.passed_on) {
    evidence.emplace_back("This process is a worker. It passed the exception on, and the receiver raised it again.");
  } else if (raised.exit_call != nullptr) {
    evidence.emplace_back(fmt::format("Its handler{} then exited.", in_place(raised.exit_call->frames)));
  }
  return evidence;
}

std::vector<Evidence> story_of_exit(const Case& it) {
  if (std::get<FailedExit>(it.incident.what).python_call != nullptr) {
    std::vector<Evidence> story{it.frames.empty() ? "Python code asked for it."
                                                  : "It called exit in " + python_place(it.frames) + "."};
    const auto ending = python_ending_of(it.process, it.process.exit.value_or(Exit{}).time);
    if (const PythonException* caught = ending ? ending->left_behind : nullptr) {
      story.emplace_back(fmt::format("That code ran under the handler of {}, raised{}, which may be unrelated.",
                                     describe(*caught), in_place(caught->traceback.frames)));
    }
    return story;
  }
  if (it.frames.empty()) return {"Its stack was not captured."};
  const bool main_returned = std::ranges::all_of(
      it.frames, [&](const Frame& frame) { return is_runtime(frame) || &frame == &it.frames.back(); });
  if (main_returned && it.threads[0].stack->cut.empty()) {
    return {it.process.interpreter
                ? "The interpreter returned that status, as it does when nothing catches a SystemExit."
                : "Its main function returned that status."};
  }
  const std::string callers = callers_of_abort(it);
  return callers.empty() ? std::vector<Evidence>() : std::vector<Evidence>{"It called exit in " + callers + "."};
}

std::vector<std::string> earlier_troubles(const Case& it) {
  std::vector<std::string> sentences;
  const auto* raised = std::get_if<Exception>(&it.incident.what);
  const ExceptionSeen *of_thread = nullptr, *logged = nullptr;
  for (const ExceptionSeen& seen : it.process.exceptions) {
    if (seen.time >= it.incident.time || seen.chain.empty() || seen.occasion != Occasion::handled) continue;
    (ended_thread(seen) ? of_thread : logged) = &seen;
  }
  if (of_thread != nullptr) {
    sentences.push_back(fmt::format("Its thread {} had died {}, of {}{}.", of_thread->tid, it.ago(of_thread->time),
                                    describe(of_thread->chain[0]), in_place(of_thread->chain[0].traceback.frames)));
  }
  if (!it.incident.is<FailedExit>() && raised == nullptr) return sentences;
  if (raised == nullptr && logged != nullptr && it.incident.time - logged->time < 10s) {
    sentences.push_back(fmt::format("It had caught an exception {}: {}{}.", it.ago(logged->time),
                                    describe(logged->chain[0]), in_place(logged->chain[0].traceback.frames)));
  }
  const Process* last_child = nullptr;
  for (const Process* each : it.timeline.children_of(it.process)) {
    const Process& child = *each;
    if (!child.exit || !ended_badly(child)) continue;
    const Duration before = it.incident.time - child.exit->time;
    if (before >= 0s && before < 2s && (last_child == nullptr || last_child->key.started < child.key.started))
      last_child = &child;
  }
  if (last_child != nullptr && last_child->exit) {
    const auto ending = python_ending_of(*last_child, last_child->exit->time);
    sentences.push_back(
        fmt::format("Its child {} (pid {}) had ended {}, with {}.", last_child->name, last_child->pid(),
                    it.ago(last_child->exit->time),
                    ending && !ending->chain.empty() ? describe(ending->chain[0]) : describe_exit(*last_child->exit)));
  }
  return sentences;
}

}  // namespace tracegpu
