// The process exited with a failing status. This is a symptom: the report says who called exit, but not why.
#include "diagnose/abort_evidence.h"
#include "diagnose/exception_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict failed_exit(const Case& it) {
  if (it.known && it.known->row->symptom && it.known->confidence != Confidence::possible)
    return finding_of(it, *it.known);
  Finding finding{.id = "failed-exit",
                  .summary = fmt::format("it exited with status {}", std::get<FailedExit>(it.incident.what).status),
                  .evidence = story_of_exit(it),
                  .advice = "read the end of its stderr, and see which condition makes that code exit.",
                  .symptom = true};
  if (it.last_words && it.last_words->are_certain()) finding.summary += " and the message " + quote(*it.last_words);
  const auto& interpreter = it.process.interpreter;
  if (interpreter && std::get<FailedExit>(it.incident.what).python_call == nullptr) {
    const std::string& why =
        interpreter->why_unreadable.empty() ? interpreter->why_no_exceptions : interpreter->why_unreadable;
    if (!why.empty()) finding.evidence.emplace_back("An exception would not have been seen, because " + why + ".");
  }
  return finding;
}

}  // namespace tracegpu::rules
