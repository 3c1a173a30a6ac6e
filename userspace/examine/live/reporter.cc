#include "examine/live/reporter.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "diagnose/diagnose.h"
#include "examine/console.h"
#include "incidents/consequences.h"
#include "recording/reader.h"
#include "render/json/report.h"
#include "render/text/event_line.h"
#include "render/text/incident/endings.h"
#include "render/text/report.h"
#include "render/text/stacks/waits.h"

namespace tracegpu {
namespace {

// Past this size, -o keeps only the window before each incident, so that a long trace cannot fill the job's disk.
constexpr std::uint64_t streaming_limit = 256 << 20;
constexpr std::size_t most_waiting_tasks = 256;

}  // namespace

Reporter::Reporter(const TraceOptions& options, User user, Header header, Unwind unwind,
                   std::vector<std::string> environment)
    : options_(options),
      user_(std::move(user)),
      header_(std::move(header)),
      out_(options.command.empty() ? STDOUT_FILENO : STDERR_FILENO),
      unwind_(RememberingUnwinder(std::move(unwind))) {
  if (!options.json_output.empty()) json_output_.emplace(options.json_output, user_, ExitStatus::cannot_trace);
  if (!options.on_incident.command.empty()) command_.emplace(options.on_incident, user_, std::move(environment));
  if (options.output.ends_with(".pftrace")) {
    export_.emplace(options.output, user_, header_);
  } else if (!options.output.empty()) {
    recording_ = LiveRecording::at(options.output, user_, header_);
  }
}

void Reporter::begin() {
  if (recording_) recording_->begin();
}

void Reporter::post(std::function<void()> task) {
  work_.post([this, task = std::move(task)] {
    try {
      task();
    } catch (const std::exception& failure) {
      say(fmt::format("cannot make a report: {}", failure.what()));
      print_failed_ = true;
    }
  });
}

void Reporter::show(const std::vector<Event>& events) {
  if (work_.waiting_cost() >= most_waiting_tasks) {
    events_not_shown_ += events.size();
    return;
  }
  // Beside JSON on stdout, the events go to stderr.
  const int fd = options_.json ? STDERR_FILENO : out_;
  Page page = page_for(fd);
  if (const std::uint64_t count = std::exchange(events_not_shown_, 0); count > 0) {
    page.line(fmt::format("... {} not shown: the output could not keep up", count_of(count, "event")));
  }
  for (const Event& event : events) write_event(page, event, header_.started);
  if (!page.text().empty()) post([fd, text = page.text()] { write_all(fd, text); });
}

void Reporter::stream(const History& history) {
  if (options_.output.empty()) return;
  post([this, window = history.whole()] {
    if (export_) {
      if (export_->size() < streaming_limit) export_->add(window, {});
    } else if (recording_->size() < streaming_limit) {
      recording_->add(window, {});
    }
  });
}

void Reporter::report(const History& history, FileHolds holds) { post_report(history, std::move(holds), false); }

bool Reporter::finish(const History& history, FileHolds holds) {
  post_report(history, std::move(holds), true);
  work_.wait_until_idle();
  return (!recording_ || recording_->as_asked()) && !print_failed_ && (!export_ || export_->saved());
}

void Reporter::post_report(const History& history, FileHolds holds, bool last) {
  post([this, window = history.whole(), holds = std::move(holds), last]() mutable {
    report_on(window, std::move(holds), last);
  });
}

void Reporter::report_on(const Excerpt& window, FileHolds holds, bool last) {
  Examination examination(header_, window);
  examination.unwind(examination.incidents(), unwind_);
  holds.clear();
  const Timeline& timeline = examination.timeline();
  const std::vector<Event>& stacks = examination.stacks();
  const std::vector<Incident> incidents = diagnose(timeline);

  any_incident_ = any_incident_ || !incidents.empty();
  const auto worth_saving = std::ranges::find_if_not(incidents, [&](const Incident& each) { return is_brief(each); });
  if (worth_saving != incidents.end() && !recording_) {
    const Process& first = *worth_saving->process;
    recording_ = LiveRecording::named_after(fmt::format("{}-{}", first.name, first.pid()), user_, header_);
  }
  if (recording_ && (!incidents.empty() || last)) recording_->add(window, stacks);
  if (recording_ && recording_->left_out() > 0)
    examination.add_host_event({.time = timeline.now(), .what = Lost{not_saved, recording_->left_out()}});
  if (export_ && (!incidents.empty() || last)) export_->add(window, stacks);
  if (export_ && last) export_->finish();
  if (!options_.json) {
    print_text(timeline, incidents, last);
  } else if (last) {
    write_json(timeline, incidents, [&](std::string_view text) { print(text); });
  }
  if (command_) run_command(timeline, incidents, last);
  if (!json_output_ || !last) return;
  write_json(timeline, incidents, [&](std::string_view text) { json_output_->write(text); });
  json_output_->commit();
}

void Reporter::run_command(const Timeline& timeline, const std::vector<Incident>& incidents, bool last) {
  for (const Incident& incident : incidents) {
    if ((!last && !incident.is_complete()) || was_reported_as_another(incident, commanded_)) continue;
    if (commanded_.insert(incident.id()).second && !command_->post(timeline, incident))
      say(fmt::format("--on-incident: the command was not run for pid {}, because too many are waiting",
                      incident.process->pid()));
  }
}

// Only the user of a launched job has its output before their eyes.
bool Reporter::is_brief(const Incident& incident) const {
  return !options_.command.empty() && !options_.all && speaks_for_itself(incident);
}

void Reporter::print_text(const Timeline& timeline, const std::vector<Incident>& incidents, bool last) {
  Page page = page_for(out_, options_.all);
  std::map<IncidentId, std::size_t> reported;
  std::vector<const Incident*> fresh;
  for (const Incident& incident : incidents) {
    // The end of a process that is still dying sets off another report, which will have all of its threads.
    if (!last && !incident.is_complete()) continue;
    const IncidentId key = incident.id();
    const auto earlier = reported_.find(key);
    reported[key] = earlier == reported_.end() ? incident.consequences.size() : earlier->second;
    if (earlier == reported_.end() && was_reported_as_another(incident, reported_)) continue;
    if (is_brief(incident)) {
      if (earlier == reported_.end()) write_briefly(page, {timeline, incident}, recording_ ? recording_->path() : "");
    } else if (earlier == reported_.end()) {
      fresh.push_back(&incident);
    } else if (last) {
      write_later_consequences(page, incident, earlier->second);
    }
    const Hang* hang = std::get_if<Hang>(&incident.what);
    if (hang != nullptr && hang->moved_again && moved_again_.insert(key).second && earlier != reported_.end())
      page.line(words_on_moving_again(incident), Style::heading);
  }
  writer_.write(page, timeline, fresh);
  const bool any_new = !fresh.empty();
  reported_ = std::move(reported);
  const bool summarize = last && !options_.quiet && (options_.command.empty() || timeline.end_reason() == "duration");
  if (summarize && !any_incident_) write_no_incident(page, timeline);
  if (summarize) write_living_threads(page, timeline, incidents);
  if (any_new || summarize || (last && timeline.lost_events() + timeline.unsaved_events() > 0))
    write_limits(page, timeline, incidents);
  if (recording_ && recording_->whole() && (any_new || (summarize && !any_incident_))) {
    page.gap();
    page.line(
        fmt::format("Saved {0}.  For more: trace-gpu report {0} --all, or --html report.html", recording_->path()));
  }
  if (last && export_ && export_->saved() && !options_.quiet)
    page.line(fmt::format("Saved {}.  Open it at https://ui.perfetto.dev", options_.output));
  if (!page.text().empty()) print((options_.command.empty() ? "" : "\n") + page.text());
}

void Reporter::write_json(const Timeline& timeline, const std::vector<Incident>& incidents,
                          const std::function<void(std::string_view)>& write) const {
  // The file has the incidents that have left the window.
  if (Fd file = timeline.window_start() && recording_ ? recording_->reopen() : Fd()) {
    RecordingReader reader(std::move(file), recording_->path());
    const Recording whole = read_recording(reader);
    write_json_report({{&whole.timeline, diagnose(whole.timeline), !whole.damage.empty()}}, default_clock_error, write);
  } else {
    write_json_report({{&timeline, incidents, false}}, default_clock_error, write);
  }
}

void Reporter::print(std::string_view text) {
  if (write_all(out_, text) || std::exchange(print_failed_, true)) return;
  say("cannot write the report: " + reason());
}

}  // namespace tracegpu
