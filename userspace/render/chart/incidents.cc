#include "render/chart/incidents.h"

#include <fmt/core.h>

#include "base/text.h"
#include "incidents/consequences.h"
#include "phrases/time.h"
#include "render/chart/details.h"
#include "render/chart/waits.h"
#include "render/text/incident/findings.h"
#include "render/text/incident/history.h"
#include "render/text/jobs.h"
#include "render/text/kinds.h"
#include "render/text/report.h"

namespace tracegpu {
namespace {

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
  details.push_back({"judgement", judgement_of(incident)});
  std::ranges::move(facts_of(view), std::back_inserter(details));
  // The other kinds tell what happened with stacks, and each thread has a mark of its own for that.
  if (const KindWords words = words_for(incident);
      words.write_what_happened != nullptr && (words.lists_threads || view.threads.empty())) {
    Page page({.wraps = false});
    words.write_what_happened(page, view);
    details.push_back({"what happened", lines_of(page)});
  }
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
      const auto& [pid, tid, time, stack, in_cuda_call] = *evidence[piece].citation;
      Mark mark{.lane = lanes.lane_at(pid, tid, time).value_or(lanes.lane_of(*incident.process)),
                .category = "evidence",
                .name = evidence[piece].text,
                .begin = lanes.when(time),
                .details = {{"evidence for", incident.findings[finding].summary}},
                .anchor = evidence_anchor(anchor, finding, piece)};
      if (time < timeline.header().started) mark.details.push_back({"happened", "before the trace began"});
      add_stack(mark.details, timeline.stack(stack), in_cuda_call);
      if (time <= incident.time)
        mark.arrows = {arrows.emplace_back(id_of<ArrowId>(std::hash<std::string>()(mark.anchor)))};
      lanes.draw(std::move(mark));
    }
  }
  return arrows;
}

void draw_followers(ChartLanes& lanes, const Incident& incident, const std::string& anchor) {
  for (const Consequence& each : incident.consequences) {
    // Any other ending has the mark of its exit.
    if (each.exception == nullptr) continue;
    Mark mark{.lane = lanes.lane_of(*each.process),
              .category = "follower",
              .name = "followed with " + each.exception->type,
              .begin = lanes.when(time_shown(each, incident)),
              .details = {{"followed", title_of(incident)}, {"exception", whole_message_of(*each.exception)}},
              .anchor = follower_anchor(anchor, &each - incident.consequences.data())};
    add_stack(mark.details, &each.exception->traceback);
    lanes.draw(std::move(mark));
  }
}

const Thread* marked_thread(const Incident& incident) {
  return incident.thread != nullptr ? incident.thread
                                    : incident.process->thread(leader_of(incident.process->pid()), incident.time);
}

LaneId marked_lane(const ChartLanes& lanes, const Incident& incident) {
  const Thread* thread = marked_thread(incident);
  return thread != nullptr ? lanes.lane_of(*incident.process, *thread) : lanes.lane_of(*incident.process);
}

}  // namespace

std::string incident_anchor(std::size_t recording, std::size_t incident) {
  return fmt::format("incident-{}-{}", recording, incident);
}

std::string evidence_anchor(const std::string& incident_anchor, std::size_t finding, std::size_t evidence) {
  return fmt::format("{}-evidence-{}-{}", incident_anchor, finding, evidence);
}

std::string follower_anchor(const std::string& incident_anchor, std::size_t consequence) {
  return fmt::format("{}-follower-{}", incident_anchor, consequence);
}

void draw_incident(ChartLanes& lanes, const IncidentView& whole, const std::string& anchor, WallTime since) {
  const Incident& incident = whole.incident;
  const Process& process = whole.process;
  Mark marker{.lane = marked_lane(lanes, incident),
              .category = "incident",
              .name = incident.title(),
              .begin = lanes.when(incident.time),
              .details = details_of(whole),
              .arrows = draw_evidence(lanes, whole.timeline, incident, anchor),
              .anchor = anchor};
  for (const ThreadView& view : whole.threads) {
    // Two instants in one place would hide each other.
    if (view.thread == marked_thread(incident)) {
      add_state(marker.details, process, view, incident.time);
    } else if (view.waiter == nullptr) {
      lanes.draw(state_mark(lanes, process, view, incident.time, title_of(incident)));
    }
  }
  draw_followers(lanes, incident, anchor);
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

void draw_repeat(ChartLanes& lanes, const Incident& repeat, const Incident& original, const std::string& anchor) {
  lanes.draw({.lane = marked_lane(lanes, repeat),
              .category = "repeat",
              .name = repeat.title(),
              .begin = lanes.when(repeat.time),
              .details = {{"the same failure as", title_of(original)}},
              .anchor = anchor});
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
