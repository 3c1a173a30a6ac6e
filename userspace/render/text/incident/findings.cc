#include "render/text/incident/findings.h"

#include <fmt/core.h>

namespace tracegpu {

std::string cause_of(const Finding& best) {
  return fmt::format("{} ({}): {}", heading_of(best), confidence_name(best.confidence), best.summary);
}

std::string cause_of(const Incident& incident) {
  return incident.findings.empty() ? "Cause: not known" : cause_of(incident.findings.front());
}

std::string words_of_best_finding(const Incident& incident) {
  if (incident.findings.empty()) return {};
  std::string words = incident.findings[0].summary;
  for (const Evidence& evidence : incident.findings[0].evidence) words += "\n" + evidence.text;
  return words;
}

std::string judgement_of(const Incident& incident) {
  return fmt::format("Blame: {}. Action: {}.{}", blame_name(incident.blame), action_name(incident.action),
                     !incident.root   ? " This may be only a consequence of a failure on another host."
                     : *incident.root ? ""
                                      : " This is only a consequence of a failure elsewhere.");
}

void write_findings(Page& page, const Incident& incident) {
  if (incident.findings.empty()) page.line("Cause: not known. What was recorded is shown below.", Style::heading);
  for (const Finding& finding : incident.findings) {
    const bool first = &finding == incident.findings.data();
    const std::string line =
        fmt::format("{} ({}): {}{} [{}]", first ? heading_of(finding) : "Also", confidence_name(finding.confidence),
                    finding.summary, finding.summary.ends_with('.') ? "" : ".", finding.id);
    page.paragraph("", line, first ? Style::heading : Style::plain);
    if (!first && !page.shows_all()) continue;
    for (const Evidence& evidence : finding.evidence) page.paragraph("  ", evidence.text);
    if (!finding.advice.empty()) page.paragraph("  ", (finding.symptom ? "Next: " : "Fix: ") + finding.advice);
  }
  page.paragraph("", judgement_of(incident));
}

}  // namespace tracegpu
