#include "render/text/incident/endings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "render/text/incident/findings.h"
#include "render/text/stacks/stack.h"

namespace tracegpu {
namespace {

// A program that ends in its own code says why by itself. A library that calls exit often takes its user by surprise.
bool is_worth_naming(const Frame& site, const Process& process) {
  if (site.kind == FrameKind::python) return true;
  return site.module.find(".so") != std::string::npos && !is_runtime(site) &&
         !process.program.path.ends_with(site.module);
}

}  // namespace

void write_exception(Page& page, const IncidentView& view) {
  constexpr std::size_t first_lines = 6, later_lines = 6;
  constexpr const char* headings[] = {"", "Caused by ", "Raised while handling ", "The first of the group is "};
  const auto& raised = std::get<Exception>(view.incident.what);
  for (const PythonException& each : raised.chain) {
    const bool is_first = &each == raised.chain.data();
    const Stack& traceback = is_first ? *raised.traceback : each.traceback;
    // The finding tells the rest of the chain.
    if (!is_first && !page.shows_all()) continue;
    const char* heading = is_first ? "Traceback, innermost first, of " : headings[static_cast<int>(each.link)];
    const bool is_told =
        !page.shows_all() && words_of_best_finding(view.incident).find(describe(each)) != std::string::npos;
    page.paragraph("", heading + (is_told ? each.type : describe(each)), Style::heading);
    write_stack(page, traceback, is_first ? first_lines : later_lines, words_of_best_finding(view.incident));
  }
}

bool speaks_for_itself(const Incident& incident) {
  const auto* raised = std::get_if<Exception>(&incident.what);
  if ((raised == nullptr && !incident.is<FailedExit>()) || incident.process->program.rank) return false;
  const auto is_of_a_larger_job = [](const Consequence& each) {
    return each.process->program.rank || each.killer != nullptr;
  };
  // Evidence that cites an event is news, which stderr could not have given.
  const auto cites = [](const Evidence& each) { return each.citation.has_value(); };
  if (!incident.findings.empty() && !incident.findings[0].symptom &&
      std::ranges::any_of(incident.findings[0].evidence, cites))
    return false;
  return std::ranges::none_of(incident.consequences, is_of_a_larger_job) &&
         (raised != nullptr || incident.findings.empty() || incident.findings[0].symptom);
}

void write_briefly(Page& page, const IncidentView& view, const std::string& saved) {
  const Incident& incident = view.incident;
  const Stack* stack = view.crashed_stack();
  const Frame* site = stack != nullptr ? call_site(*stack) : nullptr;
  if (site != nullptr && !is_worth_naming(*site, view.process)) site = nullptr;
  const auto says_more = [](const Finding& best) { return best.id != "python-exception" && best.id != "failed-exit"; };
  const bool has_cause = !incident.findings.empty() && says_more(incident.findings[0]);
  // That the command itself returned a status is no news to whoever ran it.
  if (incident.is<FailedExit>() && site == nullptr && !has_cause && incident.consequences.empty()) return;
  page.paragraph("",
                 fmt::format("trace-gpu: {} (pid {}) failed with {}{}. {}", view.process.name, view.process.pid(),
                             incident.how_it_failed(), site != nullptr ? " in " + describe(*site) : "",
                             saved.empty() ? "For a full report, run it again with --all or -o FILE."
                                           : "In full: trace-gpu report " + saved),
                 Style::quiet);
  if (!has_cause) return;
  const Finding& best = incident.findings[0];
  page.paragraph(
      "", fmt::format("{}. [{}] {}: {}", cause_of(incident), best.id, best.symptom ? "Next" : "Fix", best.advice));
}

}  // namespace tracegpu
