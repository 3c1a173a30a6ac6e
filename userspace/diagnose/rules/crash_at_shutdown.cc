// The thread crashed while another was in exit, or in the interpreter's shutdown.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

const Frame* exit_frame(const ThreadView& view) {
  if (view.stack == nullptr) return nullptr;
  const auto found = std::ranges::find_if(view.stack->frames, [](const Frame& frame) {
    const bool libc_exit = is_runtime(frame) && (frame.function == "exit" || frame.function == "__run_exit_handlers");
    return libc_exit || (frame.kind != FrameKind::python && frame.function == "Py_FinalizeEx");
  });
  return found == view.stack->frames.end() ? nullptr : &*found;
}

}  // namespace

Verdict crash_at_shutdown(const Case& it) {
  if ((it.fault == nullptr && !it.aborted()) || it.threads.empty() || exit_frame(it.threads[0]) != nullptr)
    return std::nullopt;
  const bool finalizing = it.python.finalizing;
  for (const ThreadView& other : it.threads) {
    const Frame* frame = exit_frame(other);
    if (frame == nullptr) continue;
    // Before it sets its flag, Py_FinalizeEx waits for the other threads, and destroys nothing.
    if (frame->function == "Py_FinalizeEx" && !finalizing) continue;
    // With a handler in between, the other thread may have begun to exit only after the fault.
    const bool late = other.stack_delay.value_or(Duration{}) > 5ms;
    return Finding{
        .id = "crash-at-shutdown",
        .confidence = late ? Confidence::possible : Confidence::likely,
        .summary =
            "it was still running while the process shut down, and seems to have used something that the shutdown had "
            "destroyed",
        .evidence = {Evidence(it.beside(other.thread->tid),
                              fmt::format("Thread {} was in {}, {}.", other.thread->tid,
                                          frame->function == "Py_FinalizeEx" ? "the interpreter's shutdown" : "exit",
                                          whereabouts(other)))},
        .advice = "stop and join background threads before main returns. The job's own work was probably done.",
        .explains = {"concurrent-access"}};
  }
  return std::nullopt;
}

}  // namespace tracegpu::rules
