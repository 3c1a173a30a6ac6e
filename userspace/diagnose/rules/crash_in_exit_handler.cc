// The thread faulted in a static destructor or an exit handler of its own exit.
#include "diagnose/circumstances.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict crash_in_exit_handler(const Case& it) {
  const auto call = hook_in(it.frames);
  if (!call || call->hook != Hook::exit_handler) return std::nullopt;
  const auto in_python =
      std::find_if(it.frames.data(), call->function, [](const Frame& frame) { return frame.is(Role::interpreter); });
  const bool after_python = it.python.finalizing && in_python != call->function;
  if (it.fault == nullptr ? !after_python || !it.aborted() : it.incident.signal() != SIGSEGV) return std::nullopt;
  const std::string& module = call->function->module;
  Finding finding{
      .id = "crash-in-exit-handler",
      .confidence = Confidence::likely,
      .evidence = {fmt::format("The process was already in exit, which had called {}. The job's own work was "
                               "probably done.",
                               describe(*call->function))},
      .explains = {"null-pointer", "corrupt-pointer", "concurrent-access"}};
  if (after_python) {
    finding.summary = fmt::format(
        "a static destructor or exit handler in {} used Python after the interpreter had been "
        "finalized",
        module);
    finding.advice =
        "do not keep a Python object in a C++ static: release it from Python's atexit, or leak it on purpose.";
  } else {
    finding.summary = fmt::format(
        "a static destructor or exit handler in {} seems to have used something that had "
        "already been destroyed",
        module);
    finding.advice =
        "shut that object down explicitly before exit, or never destroy what it uses. Statics are destroyed "
        "in the reverse order of their construction, across all libraries.";
  }
  return finding;
}

}  // namespace tracegpu::rules
