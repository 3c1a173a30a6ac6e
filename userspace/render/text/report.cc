#include "render/text/report.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/text.h"
#include "render/text/incident/cuda.h"
#include "render/text/incident/descriptors.h"
#include "render/text/incident/findings.h"
#include "render/text/incident/history.h"
#include "render/text/incident/last_moments.h"
#include "render/text/kinds.h"
#include "render/text/stacks/threads.h"
#include "render/text/stacks/waits.h"
#include "render/text/time_shares.h"
#include "timeline/labels.h"
#include "timeline/signals.h"
#include "timeline/wall_time.h"

namespace tracegpu {
namespace {

std::string title_of(const Process& process) {
  std::string ids = fmt::format("pid {}", process.pid());
  if (process.inner_pid != process.pid()) ids += fmt::format(", {} in its container", process.inner_pid);
  if (process.program.rank) ids += fmt::format(", rank {}", *process.program.rank);
  const std::string& job = process.program.job_id;
  const Labels labels = labels_of(process.program);
  if (!job.empty()) ids += ", job " + job;
  if (!labels.slurm_job.empty() && labels.slurm_job != job) ids += ", Slurm job " + labels.slurm_job;
  if (!labels.pod_uid.empty()) ids += ", pod " + labels.pod_uid.substr(0, 8);
  if (!labels.container.empty()) ids += ", container " + labels.container.substr(0, 12);
  return fmt::format("{} ({})", process.name, ids);
}

std::string age_of(const Incident& incident) {
  const Process& process = *incident.process;
  const Hang* hang = std::get_if<Hang>(&incident.what);
  const std::string age = (incident.is<Slow>()      ? "seen "
                           : hang == nullptr        ? ""
                           : hang->start_is_known() ? "beginning "
                                                    : "first seen ") +
                          format_duration(incident.time - process.executed.value_or(process.key.started));
  if (process.fork && !process.executed) return fmt::format("{} after it was forked from {}", age, process.parent);
  return age + " after it started";
}

std::string utc_time(const Timeline& timeline, Time time) {
  const std::time_t seconds = wall_time(timeline.header(), time).time_since_epoch() / std::chrono::seconds(1);
  return fmt::format("{:%Y-%m-%d %H:%M:%S} UTC", fmt::gmtime(seconds));
}

void write_command(Page& page, const Timeline& timeline, const Incident& incident) {
  constexpr std::size_t fits = 72;
  std::string command = fmt::format("{}", fmt::join(incident.process->program.arguments, " "));
  // A process that sets its own title, as Ray's workers do, pads it.
  command.erase(command.find_last_not_of(' ') + 1);
  if (!page.shows_all()) command = shortened(command, fits);
  page.line(fmt::format("{}, {}: {}", timeline.header().host, utc_time(timeline, incident.time), command),
            Style::quiet);
}

bool could_matter(const MissingFeature& feature, const Incident& incident) {
  if (feature.name == "pidfd-getfd") {
    return incident.is<DescriptorsLost>() || std::ranges::any_of(incident.findings, [](const Finding& finding) {
             return finding.id == "fds-dropped" || finding.id == "fd-limit";
           });
  }
  if (feature.name == "unmappings" || feature.name == "fault-mapping") return incident.address().has_value();
  if (feature.name != "exit-in-handler") return true;
  return (incident.is<Crash>() && incident.process->fatal_signal() == 0) || incident.is<FailedExit>();
}

}  // namespace

std::string title_of(const Incident& incident) {
  return fmt::format("{} in {}", incident.title(), title_of(*incident.process));
}

std::string headline_of(const Incident& incident) {
  return fmt::format("{}, {}", title_of(incident), age_of(incident));
}

void write_incident(Page& page, const IncidentView& view) {
  const Timeline& timeline = view.timeline;
  const Incident& incident = view.incident;
  const KindWords words = words_for(incident);
  page.gap();
  page.line(headline_of(incident), Style::alarm);
  write_command(page, timeline, incident);
  page.gap();
  write_findings(page, incident);
  page.gap();
  if (words.write_what_happened != nullptr) words.write_what_happened(page, view);
  const std::string told = words_of_best_finding(incident);
  for (const std::string& sentence : incident.circumstances) {
    if (told.find(sentence) == std::string::npos) page.paragraph("  ", sentence);
  }
  write_last_words(page, view);
  write_resource_limits(page, view.process);
  write_descriptor_state(page, timeline, incident);
  write_python_state(page, view.process, view.threads);
  page.gap();
  if (words.lists_threads) write_threads(page, timeline, view.threads, incident.time, told);
  write_cuda(page, timeline, view.process, view.threads, incident.time, incident.address());
  page.gap();
  if (page.shows_all() || incident.process->descriptor_loss || view.site.received != nullptr)
    write_transfers(page, timeline, incident);
  // A snapshot has no history.
  if (timeline.end_reason() != "snapshot") write_history(page, timeline, incident);
  write_consequences(page, incident, "Afterwards");
}

void write_later_consequences(Page& page, const Incident& incident, std::size_t known) {
  if (incident.consequences.size() <= known) return;
  page.gap();
  write_consequences(page, incident, "More processes have ended since the " + title_of(incident), known);
}

void write_living_threads(Page& page, const Timeline& timeline, const std::vector<Incident>& incidents) {
  constexpr std::size_t most = 8;
  // One moment of a slow job says less than its samples have.
  if (!page.shows_all() && std::ranges::any_of(incidents, &Incident::is<Slow>)) return;
  const auto shows_them = [](const Incident& incident) {
    return incident.is<Hang>() && std::get<Hang>(incident.what).end().look->reason == LookReason::asked;
  };
  if (std::ranges::any_of(incidents, shows_them)) return;
  const std::optional<WaitGraph> graph = graph_of_last_look(timeline);
  if (graph) write_job_threads(page, *graph);
  std::size_t living = 0;
  for (const auto& [key, process] : timeline.processes()) {
    const auto threads = process.exit ? std::vector<ThreadView>() : view_living_threads(timeline, process);
    if (threads.empty() || (graph && !process.cuda.used()) || (living++ >= most && !page.shows_all())) continue;
    page.gap();
    page.line(fmt::format("Still running: {}, with {}", title_of(process), count_of(threads.size(), "thread")),
              Style::heading);
    if (!graph) write_threads(page, timeline, threads, timeline.now());
    write_cuda(page, timeline, process, threads, timeline.now());
  }
  if (living > most && !page.shows_all())
    page.line(fmt::format("... and {} more still running", living - most), Style::quiet);
}

bool saw_whole_job(const Timeline& timeline) {
  const std::optional<WaitGraph> graph = graph_of_last_look(timeline);
  const auto hides_processes = [](const auto& loss) { return loss.first.ends_with("-processes") && loss.second > 0; };
  return graph && std::ranges::none_of(timeline.losses(), hides_processes) &&
         std::ranges::all_of(graph->waiters, [](const Waiter& waiter) { return waiter.look->gap.empty(); });
}

void write_no_incident(Page& page, const Timeline& timeline) {
  page.gap();
  if (timeline.header().silence) return page.line(timeline.header().host + " fell silent, and left no recording.");
  const std::optional<WaitGraph> graph = graph_of_last_look(timeline);
  if (const Look* look = graph && !graph->waiters.empty() ? graph->waiters.front().look : nullptr;
      look != nullptr && look->reason == LookReason::asked) {
    const std::string& target = timeline.header().target;
    const std::string span = format_duration(look->time - look->still_since);
    if (look->time == look->still_since) {
      page.line(fmt::format("This is a single reading of {}, which cannot show whether it hangs.", target));
    } else if (saw_whole_job(timeline)) {
      const bool was_sampled =
          std::ranges::any_of(timeline.processes(), [](const auto& each) { return Slow::may_be_in(each.second); });
      page.line(fmt::format("No hang was found in {} of watching {}{}.", span, target,
                            was_sampled ? "" : ": it is moving, or idle"));
      write_time_shares(page, time_of_jobs(std::array{&timeline}));
    } else {
      page.line(fmt::format("Part of {} could not be seen, so this snapshot of {} cannot show whether it hangs.",
                            target, span));
    }
    return;
  }
  page.line(fmt::format("No incident in {} of tracing {}.", format_duration(timeline.now() - timeline.header().started),
                        timeline.header().target));
  write_other_drops(page, timeline);
}

std::vector<std::string> limits_of(const Timeline& timeline, const std::vector<Incident>& incidents, bool all) {
  std::vector<std::string> notes;
  for (const auto& [source, total] : timeline.losses()) {
    if (source == repeated_signals) {
      notes.push_back(fmt::format("{} of frequent signals were counted but not recorded.", count_of(total, "event")));
    } else if (source == not_saved) {
      notes.push_back(fmt::format(
          "The recording leaves out {}: they came faster than it could be written, or after it had grown large.",
          count_of(total, "event")));
    } else {
      notes.push_back(fmt::format("Lost {} ({}): this history has gaps.", count_of(total, "event"), source));
    }
  }
  const auto is_unexplained = [](const Incident& incident) {
    return incident.findings.empty() || incident.findings[0].symptom;
  };
  if (const auto start = timeline.window_start(); start && (all || std::ranges::all_of(incidents, is_unexplained))) {
    notes.push_back(
        fmt::format("Events before {} were too old to keep. Only the processes, threads and mappings that still "
                    "existed then are known.",
                    utc_time(timeline, *start)));
  }
  // A snapshot's looks need none of the hooks that a kernel may lack.
  if (timeline.end_reason() == "snapshot") return notes;
  for (const MissingFeature& feature : timeline.header().missing) {
    const auto matters = [&](const Incident& incident) { return could_matter(feature, incident); };
    if (all || feature.name == "mappings" || std::ranges::any_of(incidents, matters))
      notes.push_back(fmt::format("This kernel lacks {}: {}.", feature.name, feature.effect));
  }
  return notes;
}

void write_limits(Page& page, const Timeline& timeline, const std::vector<Incident>& incidents) {
  std::vector<std::string> notes = limits_of(timeline, incidents, page.shows_all());
  std::erase_if(notes, [&](const std::string& note) { return !page.is_first_mention(note) && !page.shows_all(); });
  if (!notes.empty()) page.gap();
  for (const std::string& note : notes) page.paragraph("", "Note: " + note, Style::quiet);
}

void write_report(Page& page, const Timeline& timeline, const std::vector<Incident>& incidents, IncidentWriter* earlier,
                  bool shares_a_hang) {
  std::vector<const Incident*> all(incidents.size());
  std::ranges::transform(incidents, all.begin(), [](const Incident& incident) { return &incident; });
  IncidentWriter own;
  (earlier != nullptr ? *earlier : own).write(page, timeline, all);
  if (shares_a_hang) {
    page.line("Its ranks are part of the hang above.");
  } else if (incidents.empty()) {
    write_no_incident(page, timeline);
  }
  if (!shares_a_hang || page.shows_all()) write_living_threads(page, timeline, incidents);
  write_limits(page, timeline, incidents);
}

}  // namespace tracegpu
