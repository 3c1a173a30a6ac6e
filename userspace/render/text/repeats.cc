#include "render/text/repeats.h"

#include <fmt/format.h>

#include "base/text.h"
#include "phrases/waits.h"
#include "render/text/report.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

std::string who_failed(std::span<const Incident* const> incidents) {
  constexpr std::size_t most_pids = 6;
  std::vector<int> ranks;
  std::vector<std::string> pids;
  for (const Incident* incident : incidents) {
    if (const auto rank = incident->process->program.rank) ranks.push_back(*rank);
    pids.push_back(fmt::format("{}", incident->process->pid()));
  }
  const std::string_view plural = incidents.size() == 1 ? "" : "s";
  const std::string processes = fmt::format("pid{} {}", plural, listed(pids, most_pids));
  return ranks.size() == pids.size() ? fmt::format("rank{} {} ({})", plural, ranges_of(ranks), processes) : processes;
}

void write_repeats(Page& page, const std::string& title, std::span<const Incident* const> repeats) {
  if (repeats.empty()) return;
  const Duration span = repeats.back()->time - repeats.front()->time;
  page.gap();
  page.paragraph("",
                 fmt::format("The same failure as the {} happened {}{}: {}. --all shows each.", title,
                             count_of(repeats.size(), "more time"),
                             repeats.size() > 1 ? " within " + format_duration(span) : "", who_failed(repeats)),
                 Style::alarm);
}

}  // namespace

// A signature is too coarse: it leaves out the lines, how the process ended, and where a process stood when it was
// killed.
std::string likeness_of(const Timeline& timeline, const Incident& incident) {
  if (incident.is<Hang>() || incident.signature.empty()) return {};
  std::string key = incident.signature;
  if (!incident.findings.empty()) key += incident.findings[0].id;
  if (incident.process->exit) key += describe_exit(*incident.process->exit);
  if (const Fault* fault = incident.fault())
    key += fmt::format("{} {}", fault->handled, incident.last_fault() == fault);
  // Other addresses differ from one process to the next.
  if (incident.address() && number(*incident.address()) < 0x10000) key += hex(*incident.address());
  const std::vector<ThreadView> threads = incident.threads(timeline);
  if (threads.empty() || threads[0].stack == nullptr) return key;
  for (const Frame* frame : {call_site(*threads[0].stack), users_line(threads[0].stack->frames)})
    key += frame != nullptr ? describe(*frame) : "";
  return key;
}

void IncidentWriter::write(Page& page, const Timeline& timeline, const std::vector<const Incident*>& incidents) {
  std::vector<std::pair<std::string, std::vector<const Incident*>>> groups;
  std::map<std::string, std::size_t> places;
  for (const Incident* incident : incidents) {
    const std::string key = page.shows_all() ? "" : likeness_of(timeline, *incident);
    const std::size_t place = key.empty() ? groups.size() : places.try_emplace(key, groups.size()).first->second;
    if (place == groups.size()) groups.push_back({key, {}});
    groups[place].second.push_back(incident);
  }
  for (const auto& [key, equal] : groups) {
    const bool is_new = key.empty() || !titles_.contains(key);
    if (is_new) {
      write_incident(page, {timeline, *equal.front()});
      titles_[key] = title_of(*equal.front());
    }
    write_repeats(page, titles_[key], std::span(equal).subspan(is_new ? 1 : 0));
  }
}

}  // namespace tracegpu
