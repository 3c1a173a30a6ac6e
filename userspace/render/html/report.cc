// dashboards/report/data.js describes the data.
#include "render/html/report.h"

#include <fmt/format.h>

#include <set>

#include "incidents/consequences.h"
#include "render/chart/incidents.h"
#include "render/json/values.h"
#include "render/json/waits.h"
#include "render/text/incident/history.h"
#include "render/text/jobs.h"
#include "render/text/recordings.h"
#include "render/text/report.h"
#include "render/text/stacks/folding.h"

namespace tracegpu {
namespace {

constexpr std::string_view page_source =
#include "phrases/time.h"
#include "report_page.inc"
    ;
constexpr std::string_view data_slot = "\"@data@\"";

Json printable_lines(const std::vector<std::string>& lines) { return array_of(lines, printable); }

// Appends the members of one JSON object to the page. A long list is never held as a tree, which takes 20 times its
// text.
class PageData {
 public:
  explicit PageData(std::string& page) : page_(page) {}

  void add(std::string_view key, const Json& value) {
    begin_member(key);
    append(value);
  }

  template <class Items, class Convert>
  void add_each(std::string_view key, const Items& items, Convert convert) {
    begin_member(key);
    page_ += '[';
    for (const auto& item : items) {
      if (page_.back() != '[') page_ += ',';
      append(convert(item));
    }
    page_ += ']';
  }

  void finish() { page_ += '}'; }

 private:
  void begin_member(std::string_view key) {
    page_.append(std::exchange(has_members_, true) ? ",\"" : "{\"").append(key).append("\":");
  }

  // Nothing but a "<" can end the element that holds the data, and JSON has one only inside a string.
  void append(const Json& value) {
    for (const char c : value.dump(-1, ' ', true, Json::error_handler_t::replace)) {
      if (c == '<') {
        page_ += "\\u003c";
      } else {
        page_ += c;
      }
    }
  }

  std::string& page_;
  bool has_members_ = false;
};

class ChartJson {
 public:
  explicit ChartJson(const HtmlCanvas::Content& content) : content_(content) {
    for (const Mark& mark : content.marks) origin_ = std::min(origin_, mark.begin);
    for (const auto& sample : content.samples) origin_ = std::min(origin_, sample.time);
    if (origin_ == WallTime::max()) origin_ = {};
    for (const Lane& lane : content.lanes) lanes_.emplace(lane.id, lanes_.size());
  }

  void write_to(PageData& data) {
    data.add("origin", seconds(origin_.time_since_epoch()));
    data.add("leftOut", content_.left_out);
    data.add_each("lanes", content_.lanes, [&](const Lane& each) { return lane(each); });
    data.add_each("marks", content_.marks, [&](const Mark& each) { return mark(each); });
    data.add_each("samples", content_.samples, [&](const HtmlCanvas::Sample& each) {
      return Json{index_of(each.lane), (each.time - origin_).count(), each.value};
    });
    data.add("arrows", arrows());
    data.add_each("texts", texts_, printable);
  }

 private:
  Json index_of(LaneId id) const { return lanes_.contains(id) ? Json(lanes_.at(id)) : Json(); }

  // The stacks of a thousand threads are mostly the same lines.
  std::size_t text(std::string_view words) {
    const auto [entry, added] = text_index_.try_emplace(words, texts_.size());
    if (added) texts_.push_back(words);
    return entry->second;
  }

  Json lane(const Lane& lane) const {
    constexpr const char* kinds[] = {"overview", "process", "thread", "cuda", "counter", "bytes"};
    Json json{{"kind", kinds[static_cast<std::size_t>(lane.kind)]},
              {"name", printable(lane.name)},
              {"process", index_of(lane.process)},
              {"id", lane.kind == LaneKind::thread ? number(lane.tid) : number(lane.pid)}};
    if (const auto& facts = lane.facts) {
      json["facts"] = {{"parent", index_of(facts->parent)},    {"host", printable(facts->host)},
                       {"job", printable(facts->job_id)},      {"rank", or_null(facts->rank)},
                       {"command", printable(facts->command)}, {"ending", facts->ending},
                       {"incident", facts->incident}};
    }
    return json;
  }

  Json detail(const Detail& detail) {
    const auto value = Overloaded{
        [](std::int64_t integer) { return Json(std::to_string(integer)); },
        [&](const std::string& words) { return Json(text(words)); },
        [&](const std::vector<std::string>& lines) {
          return array_of(lines, [&](const std::string& line) { return text(line); });
        },
    };
    return Json::array({text(detail.name), std::visit(value, detail.value)});
  }

  Json mark(const Mark& mark) {
    return {index_of(mark.lane),
            text(mark.category),
            text(mark.name),
            (mark.begin - origin_).count(),
            mark.end ? Json((*mark.end - mark.begin).count()) : Json(),
            array_of(mark.details, [&](const Detail& each) { return detail(each); }),
            mark.anchor};
  }

  // Lives come last, so on a tie the earlier in the list is still the one that was drawn first.
  Json arrows() const {
    Json pairs = Json::array();
    std::unordered_map<ArrowId, std::size_t> first_ends;
    const auto& marks = content_.marks;
    for (std::size_t i = 0; i < marks.size(); i++) {
      for (const ArrowId arrow : marks[i].arrows) {
        const auto [entry, added] = first_ends.try_emplace(arrow, i);
        const std::size_t other = entry->second;
        if (!added) pairs.push_back(marks[i].begin < marks[other].begin ? Json{i, other} : Json{other, i});
      }
    }
    return pairs;
  }

  const HtmlCanvas::Content& content_;
  WallTime origin_ = WallTime::max();
  std::unordered_map<LaneId, std::size_t> lanes_;
  std::unordered_map<std::string_view, std::size_t> text_index_;
  std::vector<std::string_view> texts_;
};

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

Json chain_json(const Incident& incident) {
  const Json hang = hang_json(incident);
  if (hang.is_null()) return {};
  const auto text = [](const Json& value) { return value.is_null() ? "" : printable(value.get<std::string>()); };
  const auto step = [&](const Json& each) {
    return Json{{"who", text(each.at("who"))},
                {"doing", text(each.at("doing"))},
                {"where", text(each.at("where"))},
                {"guessed", each.at("link") == "guessed"}};
  };
  return {{"steps", array_of(hang.at("chain"), step)}, {"cycleFrom", hang.at("cycle_from")}};
}

// Of the thread that failed, or else of the first that was in the user's code.
std::vector<std::string> own_lines_of(const IncidentView& view) {
  std::vector<std::string> lines;
  for (const ThreadView& thread : view.threads) {
    if (thread.stack == nullptr) continue;
    for (const Frame* own : {users_native_line(*thread.stack), users_line(thread.stack->frames)}) {
      if (own != nullptr) lines.push_back(describe(*own));
    }
    if (thread.crashed || !lines.empty()) break;
  }
  return lines;
}

// Each is a name and its lines.
Json facts_json(const IncidentView& view) {
  constexpr std::size_t longest_command = 400, most_followers = 200;
  Json facts = Json::array();
  const auto add = [&](std::string_view name, const std::vector<std::string>& lines) {
    if (!lines.empty() && !lines[0].empty()) facts.push_back({name, printable_lines(lines)});
  };
  add("Command", {shortened(fmt::format("{}", fmt::join(view.process.program.arguments, " ")), longest_command)});
  add("Your code", own_lines_of(view));
  if (const auto& words = view.last_words)
    add("Last words",
        {words->type + (words->type.empty() || words->text.empty() ? "" : ": ") + excerpt_of(words->text)});
  std::vector<std::string> followers;
  for (const Consequence& each : view.incident.consequences) {
    if (followers.size() == most_followers) break;
    followers.push_back(fmt::format("{} later, pid {}: {}",
                                    format_duration(time_shown(each, view.incident) - view.incident.time),
                                    each.process->pid(), describe(each)));
  }
  add("Afterwards", followers);
  return facts;
}

Json incidents_json(const std::vector<Analysis>& analyses) {
  std::multimap<WallTime, Json> by_time;
  for (std::size_t recording = 0; recording < analyses.size(); recording++) {
    const Header& header = analyses[recording].timeline->header();
    const auto& incidents = analyses[recording].incidents;
    for (std::size_t i = 0; i < incidents.size(); i++) {
      const std::string anchor = incident_anchor(recording, i);
      Json findings = Json::array();
      while (findings.size() < incidents[i].findings.size())
        findings.push_back(finding_json(incidents[i], findings.size(), anchor));
      const WallTime time = wall_time(header, incidents[i].time);
      by_time.emplace(time, Json{{"title", printable(title_of(incidents[i]))},
                                 {"host", printable(header.host)},
                                 {"time", seconds(time.time_since_epoch())},
                                 {"anchor", anchor},
                                 {"chain", chain_json(incidents[i])},
                                 {"facts", facts_json({*analyses[recording].timeline, incidents[i]})},
                                 {"findings", std::move(findings)}});
    }
  }
  return array_of(by_time, [](const auto& entry) { return entry.second; });
}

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

}  // namespace

std::string html_report(HtmlCanvas& canvas, const std::vector<Analysis>& analyses, Duration clock_error, bool all) {
  Page text({.all = all});
  write_reports(text, analyses, clock_error);
  const std::vector<JobRanks> jobs = jobs_to_lead_with(analyses, clock_error);
  const std::size_t slot = page_source.find(data_slot);
  std::string page(page_source.substr(0, slot));
  PageData data(page);
  data.add("text", text.text());
  data.add("incidents", incidents_json(analyses));
  data.add("jobs", array_of(jobs, job_json));
  data.add("times", array_of(time_of_jobs(timelines_of(analyses)), bars_json));
  data.add("limits", limits_json(analyses, all));
  const HtmlCanvas::Content content = canvas.take();
  ChartJson(content).write_to(data);
  data.finish();
  page += page_source.substr(slot + data_slot.size());
  return page;
}

}  // namespace tracegpu
