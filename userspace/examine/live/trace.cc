// A live trace: of a command, of running processes or of a cgroup.
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "capture/proc_files.h"
#include "examine/commands.h"
#include "examine/console.h"
#include "examine/held_files.h"
#include "examine/launch/likely_programs.h"
#include "examine/launch/signal_relay.h"
#include "examine/live/reporter.h"
#include "examine/own_process.h"
#include "examine/watch/hang_watch.h"
#include "examine/watch/last_looks.h"
#include "stacks/sandbox.h"
#include "version.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A report waits this long for the deaths that follow an incident.
constexpr Duration settle_time = 1s;
constexpr Duration stream_interval = 1s;
// A flood fills the window in less time than that.
constexpr std::size_t most_unstreamed = 8192;
constexpr std::size_t most_queued_bytes = 64 << 20;
// A report takes several times the memory of the failures in its window. So with this many waiting, the window shrinks.
constexpr std::size_t failures_of_a_loop = 1024;
// When a job ends, its other processes may be about to follow, or still be writing a core file.
constexpr Duration stragglers_time = 200ms;
constexpr Duration dying_time = 30s;

class Trace {
 public:
  explicit Trace(const TraceOptions& options) : options_(options), history_(options.window_size) {}

  int run() {
    start();
    const std::string reason = options_.snapshot ? "snapshot" : follow();
    look_for_the_last_time(reason);
    take(collector_->finish(reason));
    const bool written = reporter_->finish(history_, held_.take());
    hang_watch_.reset();
    collector_.reset();
    if (!job_ && !written) return number(ExitStatus::failed);
    if (!job_)
      return number(options_.fails_on_incident && reporter_->found_any() ? ExitStatus::incident : ExitStatus::ok);
    // The trace may be over before the job is, and with -d long before.
    while (!job_->wait_status()) {
      pollfd readable{relay_->fd(), POLLIN, 0};
      poll(&readable, 1, -1);
      relay_->relay();
    }
    relay_->relay();
    reporter_.reset();  // which waits for the commands of --on-incident
    return relay_->end_as_the_job_did();
  }

 private:
  void start() {
    Caller caller = options_.command.empty() ? Caller{.user = invoking_user()} : recover_caller();
    CaptureOptions capture = options_.capture;
    if (options_.command.empty()) {
      signals_ = catch_signals();
    } else {
      prepare_cuda_launch(capture.cuda, options_.command[0], caller.environment);
      if (const std::string why = options_.gpu_dumps ? ask_for_gpu_dumps(options_.command[0], caller.environment) : "";
          !why.empty())
        say("--gpu-dumps: the job runs without dumps, because " + why);
      relay_.emplace(job_.emplace(options_.command, caller));
    }
    raise_file_limit();
    tune_allocator();
    for (const Pid pid : options_.pids) require_process(pid);
    collector_.emplace(capture);
    header_ = collector_->header();
    header_.tool_version = TRACE_GPU_VERSION;
    header_.target = describe_target(options_);
    header_.targets = job_ ? std::vector{job_->pid()} : options_.pids;
    if (job_) {
      for (const std::string& path : likely_interpreters(options_.command, caller.environment))
        collector_->expect_program(path);
    }
    reporter_.emplace(
        options_, caller.user, header_,
        [user = caller.user](const std::vector<StackRef>& stacks) { return unwind_in_sandbox(stacks, user); },
        caller.environment);
    if (!options_.snapshot)
      hang_watch_.emplace(*collector_, WatchOptions{options_.hang_after, options_.hang_after.has_value()},
                          [](Pid) { return 1; });
    take(collector_->attach(header_.targets));
    if (!caller.losses.empty())
      say(fmt::format("the job differs from one that is not traced: {}", fmt::join(caller.losses, "; ")));
    if (job_) job_->start();
    reporter_->begin();
    if (!job_ && !options_.quiet && !options_.snapshot)
      say(fmt::format("tracing {}; Ctrl-C ends the trace and leaves the job running", header_.target));
  }

  // Returns why it ended.
  std::string follow() {
    const Time deadline = options_.duration ? Clock::now() + *options_.duration : Time::max();
    Time next_stream = Clock::now() + stream_interval;
    while (true) {
      collector_->wait(relay_ ? relay_->fd() : signals_.get(),
                       std::min(deadline, hang_watch_->next_due()) - Clock::now());
      const bool interrupted = relay_ ? relay_->relay() : is_asked_to_stop(signals_);
      take(collector_->poll());

      const Time now = Clock::now();
      if (interrupted) return "interrupted";
      if (now >= deadline) return "duration";
      if (targets_have_gone(now)) return "exit";
      if (report_due_ && (now >= *report_due_ || history_.overfull()) && reporter_->idle()) {
        queued_bytes_ = 0;
        hand_over();
      } else if ((now >= next_stream || unstreamed_ > most_unstreamed) && reporter_->idle()) {
        unstreamed_ = 0;
        reporter_->stream(history_);
        next_stream = now + stream_interval;
      }
      if (!report_due_) held_.let_go_of_old(now);
      // An incident stays in the window until its report has been handed over.
      if (!report_due_ || history_.overfull()) trim();
    }
  }

  void look_for_the_last_time(const std::string& reason) {
    if (!collector_->traces_any()) return;
    const LookReason why = options_.snapshot ? LookReason::asked : LookReason::trace_end;
    LastLooks looks(*collector_, why, options_.snapshot ? options_.duration.value_or(default_snapshot_time) : 0s,
                    reason != "exit");
    if (reason == "interrupted") looks.cut_short();
    for (bool done = false; !done;) {
      std::vector<Event> events = collector_->poll();
      done = looks.advance(events);
      take(std::move(events));
      if (done) break;
      if (options_.snapshot) collector_->wait(signals_.get(), 5ms);
      if (relay_ ? relay_->relay() : is_asked_to_stop(signals_)) looks.cut_short();
    }
  }

  void hand_over() {
    reporter_->report(history_, held_.take());
    report_due_.reset();
    if (unreported_.size() < failures_of_a_loop / 16) history_.resize(options_.window_size);
    unreported_.clear();
  }

  // A report that waits keeps its whole window in memory. In a crash loop that outruns the reporter, the oldest
  // failures are therefore dropped, and counted.
  void trim() {
    if (report_due_ && queued_bytes_ + history_.bytes() <= most_queued_bytes) {
      queued_bytes_ += history_.bytes();
      hand_over();
    }
    history_.trim();
    if (unreported_.empty()) return;
    const auto kept = std::ranges::lower_bound(unreported_, history_.whole().start());
    if (kept == unreported_.begin()) return;
    unexamined_ += kept - unreported_.begin();
    unreported_.erase(unreported_.begin(), kept);
    take({{.time = Clock::now(), .what = Lost{"unexamined", unexamined_}}});
  }

  void take(std::vector<Event> events) {
    if (hang_watch_) events = hang_watch_->pass(std::move(events));
    for (FileHold& hold : collector_->take_holds()) held_.add(std::move(hold));
    for (Event& event : events) {
      if (relay_) relay_->credit_sender(event);
      if (watch_.notice(event)) {
        unreported_.push_back(position_);
        if (unreported_.size() == failures_of_a_loop) history_.resize(options_.window_size / 4);
        if (!report_due_) report_due_ = Clock::now() + settle_time;
      }
      position_++;
      if (!std::holds_alternative<ProcessExited>(event.what) || report_due_) continue;
      if (std::ranges::count(header_.targets, event.pid) == 0) {
        held_.let_go(event.pid);
      } else if (std::get<ProcessExited>(event.what).wait_status != 0) {
        report_due_ = Clock::now() + settle_time;
      }
    }
    if (options_.verbose) reporter_->show(events);
    unstreamed_ += events.size();
    history_.append(std::move(events));
  }

  bool targets_have_gone(Time now) {
    // A process passes the exit hook before its memory is freed, so its report is made in the time that this takes.
    if (!collector_->traces_any()) return job_ || !options_.pids.empty();
    if (!job_ || !job_->wait_status()) return false;
    if (!job_ended_) job_ended_ = now;
    return now - *job_ended_ > (collector_->any_dying() ? dying_time : stragglers_time);
  }

  const TraceOptions& options_;
  std::optional<LaunchedJob> job_;
  std::optional<SignalRelay> relay_;
  Fd signals_;  // where no job is launched
  std::optional<Collector> collector_;
  std::optional<HangWatch> hang_watch_;
  Header header_;
  History history_;
  std::size_t unstreamed_ = 0;             // events
  std::uint64_t position_ = 0;             // of the next event
  std::vector<std::uint64_t> unreported_;  // the positions of the failures that have not been handed over
  std::uint64_t unexamined_ = 0;
  std::size_t queued_bytes_ = 0;  // in the reports that wait for the reporter
  IncidentWatch watch_;
  HeldFiles held_;
  std::optional<Reporter> reporter_;
  std::optional<Time> report_due_;
  std::optional<Time> job_ended_;
};

}  // namespace

std::string describe_target(const TraceOptions& options) {
  if (!options.command.empty()) return valid_utf8(base_name(options.command[0]));
  if (!options.job.empty()) return "job " + valid_utf8(options.job);
  if (options.pids.empty()) return "cgroup " + valid_utf8(options.capture.cgroup);
  std::vector<int> pids;
  for (const Pid pid : options.pids) pids.push_back(number(pid));
  return fmt::format("{} {}", pids.size() == 1 ? "pid" : "pids", fmt::join(pids, ", "));
}

int run_trace(const TraceOptions& options) { return Trace(options).run(); }

}  // namespace tracegpu
