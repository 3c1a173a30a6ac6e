#include "render/html/cards.h"

#include <fmt/format.h>

#include "incidents/consequences.h"
#include "render/chart/details.h"
#include "render/chart/incidents.h"
#include "render/chart/waits.h"
#include "render/json/waits.h"
#include "render/text/incident/findings.h"
#include "render/text/incident/history.h"
#include "render/text/report.h"
#include "render/text/stacks/folding.h"
#include "render/text/stacks/waits.h"

namespace tracegpu {
namespace {

Json finding_json(const Incident& incident, std::size_t index, const std::string& anchor) {
  const Finding& finding = incident.findings[index];
  Json evidence = Json::array();
  for (const std::string& words : sentences_of(finding.evidence))
    evidence.push_back({{"text", printable(words)}, {"anchor", evidence_anchor(anchor, index, evidence.size())}});
  return {{"id", finding.id},
          {"confidence", confidence_name(finding.confidence)},
          {"heading", index == 0 ? heading_of(finding) : "Also"},
          {"summary", printable(finding.summary)},
          {"evidence", std::move(evidence)},
          {"symptom", finding.symptom},
          {"advice", printable(finding.advice)}};
}

// Of the thread that failed, or else of the first that was in the user's code.
std::vector<std::string> own_lines_of(const IncidentView& view) {
  std::vector<std::string> lines;
  for (const ThreadView& thread : view.threads) {
    if (thread.stack == nullptr) continue;
    const Stack stack = thread.in_cuda_call ? from_the_cuda_call(*thread.stack) : *thread.stack;
    for (const Frame* own : {users_native_line(stack), users_line(stack.frames)}) {
      if (own != nullptr) lines.push_back(describe(*own));
    }
    if (thread.crashed || !lines.empty()) break;
  }
  return lines;
}

// Each is a name and its lines.
Json named_lines(const std::vector<Detail>& details) {
  Json all = Json::array();
  for (const Detail& detail : details) {
    const auto& lines = std::get<std::vector<std::string>>(detail.value);
    if (!lines.empty() && !lines[0].empty()) all.push_back({detail.name, printable_lines(lines)});
  }
  return all;
}

Json facts_json(const IncidentView& view) {
  constexpr std::size_t longest_command = 400;
  std::string command = fmt::format("{}", fmt::join(view.process.program.arguments, " "));
  // A process that sets its own title pads it.
  command.erase(command.find_last_not_of(' ') + 1);
  std::vector<Detail> facts{{"command", std::vector{shortened(command, longest_command)}},
                            {"your code", own_lines_of(view)}};
  std::ranges::move(facts_of(view), std::back_inserter(facts));
  return named_lines(facts);
}

// The parts of a card that link to the timeline.
class CardWriter {
 public:
  CardWriter(const Cards::Charts& charts, const ChartJson& chart) : charts_(charts), chart_(chart) {}

  Json card(const std::vector<Cards::Placed>& equal) const {
    const auto& [timeline, incident, anchor] = equal.front();
    const IncidentView view(*timeline, *incident);
    const Hang* hang = std::get_if<Hang>(&incident->what);
    Json findings = Json::array();
    while (findings.size() < incident->findings.size())
      findings.push_back(finding_json(*incident, findings.size(), anchor));
    return {{"title", printable(title_of(*incident))},
            {"headline", printable(headline_of(*incident))},
            {"host", printable(timeline->header().host)},
            {"time", wall_clock(*timeline, incident->time)},
            {"anchor", anchor},
            {"chain", hang != nullptr ? chain(*incident, *hang) : Json()},
            {"findings", std::move(findings)},
            {"judgement", printable(judgement_of(*incident))},
            {"facts", facts_json(view)},
            {"followers", followers(equal.front())},
            {"repeats", array_of(std::span(equal).subspan(1), [](const Cards::Placed& each) { return each.anchor; })},
            {"stacks",
             stacks(hang != nullptr ? alike_threads(*hang) : alike_threads(view.threads), *timeline, view.process)}};
  }

  // The threads that outlived a recording, unless a hang has shown them as they stood then.
  Json living(const Analysis& analysis) const {
    const Timeline& timeline = *analysis.timeline;
    const auto shows_them = [](const Incident& each) {
      return each.is<Hang>() && std::get<Hang>(each.what).end().look->is_last();
    };
    Json all = Json::array();
    if (analysis.shares_a_hang || std::ranges::any_of(analysis.incidents, shows_them)) return all;
    if (const std::optional<WaitGraph> graph = graph_of_last_look(timeline); graph && !graph->waiters.empty())
      return stacks(alike_threads(*graph), timeline, *graph->waiters[0].process);
    for (const auto& [key, process] : timeline.processes()) {
      if (process.exit) continue;
      for (Json& each : stacks(alike_threads(view_living_threads(timeline, process)), timeline, process))
        all.push_back(std::move(each));
    }
    return all;
  }

 private:
  // A thread that was looked at knows its own process. Any other is of `process`.
  Json stacks(const std::vector<AlikeThreads>& groups, const Timeline& timeline, const Process& process) const {
    const auto lane = [&](const ThreadView& view) {
      const Waiter* waiter = view.waiter;
      return chart_.index_of(waiter != nullptr ? charts_.at(waiter->timeline)->lane_of(*waiter->process, *view.thread)
                                               : charts_.at(&timeline)->lane_of(process, *view.thread));
    };
    return array_of(groups, [&](const AlikeThreads& group) {
      const ThreadView& first = group.threads.front();
      std::vector<Detail> details;
      add_stack(details, first.stack, first.in_cuda_call);
      return Json{{"heading", printable(group.heading)},
                  {"failed", first.crashed},
                  {"details", named_lines(details)},
                  {"lanes", array_of(group.threads, lane)}};
    });
  }

  Json chain(const Incident& incident, const Hang& hang) const {
    const Json described = hang_json(incident);
    const auto text = [](const Json& value) { return value.is_null() ? "" : printable(value.get<std::string>()); };
    const auto anchor = [&](std::size_t place) {
      const Waiter& waiter = hang.graph->waiters[place];
      return wait_anchor(charts_.at(waiter.timeline)->recording(), waiter);
    };
    Json steps = Json::array();
    for (const Json& each : described.at("chain")) {
      steps.push_back({{"who", text(each.at("who"))},
                       {"doing", text(each.at("doing"))},
                       {"where", text(each.at("where"))},
                       {"guessed", each.at("link") == "guessed"},
                       {"anchor", anchor(hang.chain.steps[steps.size()])},
                       {"company", array_of(hang.company_at(steps.size()), anchor)}});
    }
    return {{"steps", std::move(steps)}, {"cycleFrom", described.at("cycle_from")}};
  }

  Json followers(const Cards::Placed& placed) const {
    const Incident& incident = *placed.incident;
    return array_of(incident.consequences, [&](const Consequence& each) {
      const Duration after = time_shown(each, incident) - incident.time;
      return Json{{"when", format_duration(after) + (after < Duration{} ? " earlier" : " later")},
                  {"words", printable(describe(each))},
                  {"lane", chart_.index_of(charts_.at(placed.timeline)->lane_of(*each.process))},
                  {"anchor", follower_anchor(placed.anchor, &each - incident.consequences.data())}};
    });
  }

  const Cards::Charts& charts_;
  const ChartJson& chart_;
};

}  // namespace

Cards::Cards(const std::vector<Analysis>& analyses, const Charts& charts, bool all)
    : analyses_(analyses), charts_(charts) {
  std::multimap<std::pair<bool, WallTime>, Placed> ordered;
  for (const auto& [timeline, incidents, truncated, shares_a_hang] : analyses) {
    for (std::size_t i = 0; i < incidents.size(); i++) {
      ordered.emplace(std::pair(!incidents[i].root.value_or(true), wall_time(timeline->header(), incidents[i].time)),
                      Placed{timeline, &incidents[i], incident_anchor(charts.at(timeline)->recording(), i)});
    }
  }
  std::map<std::string, std::size_t> places;
  for (auto& [order, placed] : ordered) {
    const std::string key = all ? "" : likeness_of(*placed.timeline, *placed.incident);
    const std::size_t place = key.empty() ? cards_.size() : places.try_emplace(key, cards_.size()).first->second;
    if (place == cards_.size()) cards_.emplace_back();
    cards_[place].push_back(std::move(placed));
  }
}

std::map<const Incident*, const Incident*> Cards::repeats() const {
  std::map<const Incident*, const Incident*> repeats;
  for (const std::vector<Placed>& equal : cards_) {
    for (const Placed& each : std::span(equal).subspan(1)) repeats[each.incident] = equal.front().incident;
  }
  return repeats;
}

void Cards::write_to(PageData& data, const ChartJson& chart) const {
  const CardWriter writer(charts_, chart);
  data.add_each("incidents", cards_, [&](const std::vector<Placed>& equal) { return writer.card(equal); });
  data.add_each("living", analyses_, [&](const Analysis& each) {
    return Json{{"host", printable(each.timeline->header().host)}, {"stacks", writer.living(each)}};
  });
}

}  // namespace tracegpu
