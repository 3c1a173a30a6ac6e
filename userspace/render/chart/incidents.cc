#include "render/chart/incidents.h"

#include <fmt/core.h>

#include "base/text.h"
#include "phrases/time.h"
#include "phrases/waits.h"
#include "render/text/incident/cuda.h"
#include "render/text/incident/findings.h"
#include "render/text/jobs.h"
#include "render/text/kinds.h"
#include "render/text/report.h"
#include "render/text/stacks/stack.h"
#include "render/text/stacks/threads.h"
#include "timeline/cuda/view.h"

namespace tracegpu {
namespace {

constexpr std::size_t folded_lines = 24;

std::vector<std::string> lines_of(const Page& page) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(page.text(), '\n')) {
    if (!line.empty()) lines.emplace_back(line.substr(line.starts_with("  ") ? 2 : 0));
  }
  return lines;
}

void add_stack(std::vector<Detail>& details, const Stack* stack) {
  if (stack == nullptr || stack->frames.empty()) return;
  for (const bool all : {false, true}) {
    Page page({.all = all});
    write_stack(page, *stack, folded_lines);
    details.push_back({all ? "whole stack" : "stack", lines_of(page)});
  }
}

void add_state(std::vector<Detail>& details, const Process& process, const ThreadView& view, Time time) {
  details.push_back({"state", activity_of(view)});
  if (const CudaCall* call = view_cuda_thread(process, view.thread->tid, time, view.stack).in_flight)
    details.push_back({"inside", describe(*call)});
  if (view.stack_delay) details.push_back({"stack copied", format_duration(*view.stack_delay) + " later"});
  add_stack(details, view.stack);
}

void draw_state(ChartLanes& lanes, const Process& process, const ThreadView& view, Time time, std::string moment) {
  Mark mark{.lane = lanes.lane_of(process, *view.thread),
            .category = "state",
            .name = activity_of(view),
            .begin = lanes.when(time),
            .details = {{"at", std::move(moment)}}};
  add_state(mark.details, process, view, time);
  lanes.draw(std::move(mark));
}

std::vector<Detail> details_of(const IncidentView& view) {
  const Incident& incident = view.incident;
  std::vector<Detail> details;
  if (incident.findings.empty()) details.push_back({"cause", "not known: no rule explains this"});
  for (const Finding& finding : incident.findings) {
    const std::size_t place = &finding - incident.findings.data();
    const std::string suffix = place == 0 ? "" : fmt::format(" {}", place + 1);
    details.push_back({(finding.symptom ? "symptom" : "cause") + suffix, finding.summary});
    details.push_back({"confidence" + suffix, std::string(confidence_name(finding.confidence))});
    details.push_back({"evidence" + suffix, sentences_of(finding.evidence)});
    details.push_back({"finding" + suffix, finding.id});
    if (!finding.advice.empty()) details.push_back({"fix" + suffix, finding.advice});
  }
  Page fault({.wraps = false});
  // Each thread of a hang has a mark of its own.
  if (const auto write = words_for(incident).write_what_happened; write != nullptr && !incident.is<Hang>())
    write(fault, view);
  for (const std::string& sentence : incident.circumstances) fault.paragraph("", sentence);
  details.push_back({"what happened", lines_of(fault)});
  return details;
}

// Returns the arrows that lead from them.
std::vector<ArrowId> draw_evidence(ChartLanes& lanes, const Timeline& timeline, const Incident& incident,
                                   const std::string& anchor) {
  std::vector<ArrowId> arrows;
  for (std::size_t finding = 0; finding < incident.findings.size(); finding++) {
    const auto& evidence = incident.findings[finding].evidence;
    for (std::size_t piece = 0; piece < evidence.size(); piece++) {
      if (!evidence[piece].citation) continue;
      const auto& [pid, tid, time, stack] = *evidence[piece].citation;
      Mark mark{.lane = lanes.lane_at(pid, tid, time).value_or(lanes.lane_of(*incident.process)),
                .category = "evidence",
                .name = evidence[piece].text,
                .begin = lanes.when(time),
                .details = {{"evidence for", incident.findings[finding].summary}},
                .anchor = evidence_anchor(anchor, finding, piece)};
      if (time < timeline.header().started) mark.details.push_back({"happened", "before the trace began"});
      add_stack(mark.details, timeline.stack(stack));
      if (time <= incident.time)
        mark.arrows = {arrows.emplace_back(id_of<ArrowId>(std::hash<std::string>()(mark.anchor)))};
      lanes.draw(std::move(mark));
    }
  }
  return arrows;
}

// Each step of the chain gets a mark on its own thread, with an arrow to the one that it waits for.
void draw_chain(ChartLanes& lanes, const Timeline& timeline, const Hang& hang, const std::string& anchor) {
  const std::size_t count = hang.chain.steps.size();
  const auto arrow_from = [&](std::size_t step) {
    return id_of<ArrowId>(std::hash<std::string>()(fmt::format("{}-waits-{}", anchor, step)));
  };
  for (std::size_t i = 0; i < count; i++) {
    for (const std::size_t each : hang.company_at(i)) {
      const Waiter& waiter = hang.graph->waiters[each];
      const auto lane = waiter.timeline == &timeline
                            ? lanes.lane_at(waiter.process->pid(), waiter.thread->tid, waiter.look->time)
                            : std::nullopt;
      if (!lane) continue;
      // An arrow runs forward in time, so each step is drawn a moment after the one before.
      Mark mark{.lane = *lane,
                .category = "state",
                .name = doing_of(*hang.graph, waiter),
                .begin = lanes.when(waiter.look->time - std::chrono::microseconds(count - i)),
                .details = {{"at", fmt::format("step {} of the chain of waits", i + 1)}}};
      add_stack(mark.details, waiter.stack);
      if (each == hang.chain.steps[i] && i > 0) mark.arrows.push_back(arrow_from(i - 1));
      if (each == hang.chain.steps[i] && i + 1 < count) mark.arrows.push_back(arrow_from(i));
      lanes.draw(std::move(mark));
    }
  }
}

}  // namespace

std::string incident_anchor(std::size_t recording, std::size_t incident) {
  return fmt::format("incident-{}-{}", recording, incident);
}

std::string evidence_anchor(const std::string& incident_anchor, std::size_t finding, std::size_t evidence) {
  return fmt::format("{}-evidence-{}-{}", incident_anchor, finding, evidence);
}

void draw_incident(ChartLanes& lanes, const IncidentView& whole, const std::string& anchor, WallTime since) {
  const Incident& incident = whole.incident;
  const Process& process = whole.process;
  const Thread* thread =
      incident.thread != nullptr ? incident.thread : process.thread(leader_of(process.pid()), incident.time);
  Mark marker{.lane = thread != nullptr ? lanes.lane_of(process, *thread) : lanes.lane_of(process),
              .category = "incident",
              .name = incident.title(),
              .begin = lanes.when(incident.time),
              .details = details_of(whole),
              .arrows = draw_evidence(lanes, whole.timeline, incident, anchor),
              .anchor = anchor};
  for (const ThreadView& view : whole.threads) {
    // Two instants in one place would hide each other.
    if (view.thread == thread) {
      add_state(marker.details, process, view, incident.time);
    } else {
      draw_state(lanes, process, view, incident.time, title_of(incident));
    }
  }

  if (const Hang* hang = std::get_if<Hang>(&incident.what)) draw_chain(lanes, whole.timeline, *hang, anchor);

  // An instant has no room for words, and a crash is near the end. So the summary spans the time that led up to it.
  const auto pointer = id_of<ArrowId>(std::hash<std::string>()(anchor));
  lanes.draw({.lane = lanes.overview("Incidents", number(pointer)),
              .category = "summary",
              .name = fmt::format("{}. {}", title_of(incident), cause_of(incident)),
              .begin = std::min(since, marker.begin),
              .end = marker.begin,
              .details = marker.details,
              .arrows = {pointer}});
  marker.arrows.push_back(pointer);
  lanes.draw(std::move(marker));
}

void draw_living_threads(ChartLanes& lanes, const Timeline& timeline) {
  const std::optional<WaitGraph> graph = graph_of_last_look(timeline);
  for (const auto& [key, process] : timeline.processes()) {
    if (process.exit) continue;
    for (const ThreadView& view :
         graph ? view_waiting_threads(*graph, process) : view_living_threads(timeline, process))
      draw_state(lanes, process, view, timeline.now(), "the end of the trace");
  }
}

void draw_samples(ChartLanes& lanes, const Timeline& timeline) {
  for (const JobTime& job : time_of_jobs(std::array{&timeline})) {
    for (const RankTime& rank : job.ranks) {
      const LaneId lane = lanes.overview("Samples of " + name_of(job, rank));
      const std::vector<UseSample>& samples = rank.samples;
      // A sample stands for the time until the next, and equal ones in a row are one span.
      for (std::size_t first = 0, next = 1; next < samples.size(); next++) {
        const Spot& spot = samples[first].own;
        if (next + 1 < samples.size() && samples[next].own.state == spot.state) continue;
        Mark mark{.lane = lane,
                  .category = "sample",
                  .name = std::string(words_for(spot.use)),
                  .begin = samples[first].time,
                  .end = samples[next].time};
        if (spot.site != nullptr) mark.details.push_back({"in", describe(*spot.site)});
        add_stack(mark.details, spot.stack);
        lanes.draw(std::move(mark));
        first = next;
      }
    }
  }
}

void draw_first_failures(Canvas& canvas, const std::vector<JobRanks>& jobs) {
  for (std::size_t i = 0; i < jobs.size() && jobs[i].failed > 0; i++) {
    const Rank& first = jobs[i].ranks[0];
    const WallTime since = std::min(first.recorded_from, first.failure->time);
    const auto lane = id_of<LaneId>(LaneKind::overview, i);
    canvas.describe({.id = lane, .name = "First failure", .since = since});
    canvas.draw({.lane = lane,
                 .category = "summary",
                 .name = verdict_on(jobs[i]),
                 .begin = since,
                 .end = first.failure->time,
                 .details = {{"job", title_of(jobs[i])}, {"notes", notes_on(jobs[i])}}});
  }
}

}  // namespace tracegpu
