#include "render/html/report.h"

#include <fmt/format.h>

#include <set>

#include "phrases/time.h"
#include "render/html/cards.h"
#include "render/text/jobs.h"
#include "render/text/recordings.h"
#include "render/text/report.h"

namespace tracegpu {
namespace {

constexpr std::string_view page_source =
#include "report_page.inc"
    ;
constexpr std::string_view data_slot = "\"@data@\"";

Json job_json(const JobRanks& job) {
  return {{"title", printable(title_of(job))},
          {"verdict", printable(verdict_on(job))},
          {"failures", printable_lines(failures_of(job))},
          {"notes", printable_lines(notes_on(job))}};
}

// The rank that waits least for the others comes first.
Json bars_json(const JobTime& job) {
  std::multimap<double, const RankTime*> by_waiting;
  for (const RankTime& rank : job.ranks) by_waiting.emplace(rank.waiting(), &rank);
  Json uses = Json::array();
  for (std::size_t i = 0; i < use_names.size(); i++) uses.push_back({use_names[i], words_for(static_cast<Use>(i))});
  const std::optional<Straggler> straggler = find_straggler(job);
  return {
      {"uses", std::move(uses)},
      {"answer",
       straggler && straggler->lasts ? "" : printable(fmt::format("{}", fmt::join(sentences_on_balanced(job), " ")))},
      {"ranks", array_of(by_waiting, [&](const auto& each) {
         return Json{{"name", printable(name_of(job, *each.second))}, {"shares", each.second->shares}};
       })}};
}

Json limits_json(const std::vector<Analysis>& analyses, bool all) {
  std::set<std::string> notes;
  for (const Analysis& analysis : analyses) {
    for (const std::string& note : limits_of(*analysis.timeline, analysis.incidents, all))
      notes.insert(printable(note));
    if (analysis.truncated)
      notes.insert(printable("The recording of " + analysis.timeline->header().host + " ends before the trace did."));
  }
  return notes;
}

const Hang* hang_with_threads_on(const Timeline& host, const std::vector<Analysis>& analyses) {
  for (const Analysis& analysis : analyses) {
    for (const Incident& incident : analysis.incidents) {
      const Hang* hang = std::get_if<Hang>(&incident.what);
      if (hang != nullptr && analysis.timeline != &host && !hang->graph->threads_on(host).empty()) return hang;
    }
  }
  return nullptr;
}

}  // namespace

HtmlReport::Drawn& HtmlReport::add_recording(Timeline& timeline, bool among_others) {
  canvas_.begin_recording();
  return recordings_.emplace_back(canvas_, timeline, Placement{recordings_.size(), among_others});
}

std::string HtmlReport::page(const std::vector<Analysis>& analyses, Duration clock_error, bool all) {
  Cards::Charts charts;
  for (Drawn& each : recordings_) charts[each.timeline] = &each.chart.lanes();
  const Cards cards(analyses, charts, all);
  Joined joined{.repeats = cards.repeats()};
  for (Drawn& each : recordings_) {
    const auto analysis = std::ranges::find(analyses, each.timeline, &Analysis::timeline);
    if (analysis == analyses.end()) {
      each.chart.finish({}, each.damage);
      continue;
    }
    joined.shared_hang = analysis->shares_a_hang ? hang_with_threads_on(*each.timeline, analyses) : nullptr;
    each.chart.finish(analysis->incidents, each.damage, joined);
  }
  const HtmlCanvas::Content content = canvas_.take();
  ChartJson chart(content);

  Page text({.all = all});
  write_reports(text, analyses, clock_error);
  const std::vector<JobRanks> jobs = jobs_to_lead_with(analyses, clock_error);
  const std::size_t slot = page_source.find(data_slot);
  std::string page(page_source.substr(0, slot));
  PageData data(page);
  data.add("text", text.text());
  cards.write_to(data, chart);
  data.add("jobs", array_of(jobs, job_json));
  data.add("times", array_of(time_of_jobs(timelines_of(analyses)), bars_json));
  data.add("limits", limits_json(analyses, all));
  chart.write_to(data);
  data.finish();
  page += page_source.substr(slot + data_slot.size());
  return page;
}

}  // namespace tracegpu
