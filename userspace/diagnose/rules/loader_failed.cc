// The dynamic loader ends a process itself when it cannot link it, and also when it runs out of memory or fails a
// check. It writes its message in pieces, so no text is found.
//
// [loader-failed] The dynamic loader ended the process, usually because a library or a symbol is missing.
#include <algorithm>

#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict loader_failed(const Case& it) {
  const auto is_in_loader = [](const Frame& frame) { return module_is(Role::linker, base_name(frame.module)); };
  const auto* exit = std::get_if<FailedExit>(&it.incident.what);
  if (exit == nullptr || it.frames.empty() || !is_in_loader(it.frames.front())) return std::nullopt;
  Finding finding{
      .id = "loader-failed",
      .summary = "the dynamic loader ended it, which usually means that a library, a symbol or a version is missing",
      .evidence = {fmt::format("The loader itself exited with status {}. Its last line on stderr says why.",
                               exit->status)},
      .advice =
          "run `ldd -r` on the program, or on the library that the message names, in the job's own environment. "
          "Check LD_LIBRARY_PATH, and that the libraries are the versions that it was built against.",
      .explains = {"failed-exit"}};
  // A function is looked up at its first call, so the frame below the loader's is the one that needed it.
  const auto is_callers = [&](const Frame& f) { return !is_in_loader(f) && !is_runtime(f) && !f.module.empty(); };
  if (const auto caller = std::ranges::find_if(it.frames, is_callers); caller != it.frames.end())
    finding.evidence.push_back(fmt::format("The loader had been called from {}.", describe(*caller)));
  return finding;
}

}  // namespace tracegpu::rules
