// A Python exception ended the process.
#include "diagnose/abort_evidence.h"
#include "diagnose/exception_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/endings/complaint.h"

namespace tracegpu::rules {

Verdict python_exception(const Case& it) {
  const auto& raised = std::get<Exception>(it.incident.what);
  if (it.known && it.known->row->symptom) return finding_of(it, *it.known);
  Finding finding{.id = "python-exception",
                  .summary = "it raised " + describe(raised.chain[0]),
                  .evidence = story_of_exception(it)};
  // That a deeper call only gave up for the handler is known from nothing but its name.
  const auto& frames = raised.traceback->frames;
  if (raised.exit_call != nullptr && !raised.exit_call->frames.empty() && !frames.empty() &&
      is_users_python(frames.back()) && users_line(raised.exit_call->frames) != nullptr &&
      users_line(raised.exit_call->frames)->function != frames.back().function)
    finding.confidence = Confidence::likely;
  // If the other process had been recorded failing, that would be the incident.
  if (const Complaint complaint = complaint_of(it.incident); complaint != Complaint::none) {
    finding.symptom = true;
    finding.advice = blames_a_peer(complaint) || complaint == Complaint::lost_connection
                         ? "look at the other end: a peer, perhaps on another host, may have failed first."
                         : "read the output of the process that the exception names.";
  } else if (const Roles said = roles_of(Described::message, words_of(it.incident));
             said.has(Role::outside_error) || said.has(Role::bad_data) || it.failed_call != nullptr) {
    finding.symptom = true;
    finding.advice =
        "look at the file, the server or the device that the exception names. The trace does not show what was wrong "
        "with it.";
  } else if (said.has(Role::program_error) ||
             (!frames.empty() && is_users_python(frames[0]) && raised.chain[0].type != "RuntimeError")) {
    finding.blame = Blame::job;
  }
  return finding;
}

}  // namespace tracegpu::rules
