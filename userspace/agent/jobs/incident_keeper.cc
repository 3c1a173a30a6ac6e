#include "agent/jobs/incident_keeper.h"

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include "agent/store/json.h"
#include "base/text.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A crash loop shares one write of its index among all the repeats of this long.
constexpr Duration commit_interval = 200ms;
constexpr Duration upkeep_interval = 10s;

}  // namespace

IncidentKeeper::IncidentKeeper(const AgentSettings& settings, Header header, Store& store, Metrics& metrics,
                               JobLedger& ledger, Unwind unwind)
    : store_(store),
      metrics_(metrics),
      ledger_(ledger),
      command_(settings.on_incident.command.empty() ? nullptr
                                                    : std::make_unique<IncidentCommand>(settings.on_incident, User{})),
      examiner_(
          std::move(header), settings, store, std::move(unwind),
          [this](const Occurrence& occurrence, std::string_view recording) { return keep(occurrence, recording); },
          command_.get()),
      log_(STDOUT_FILENO),
      complaints_(STDERR_FILENO),
      most_waiting_bytes_(std::max<std::size_t>(2 * settings.window_size, 16 << 20)) {
  if (const std::uint64_t left = store.earlier_backlog(); left > 0) {
    metrics_.count_loss("unexamined", left);
    complaints_.write(
        fmt::format("trace-gpu: the last agent ended with at least {} not examined\n", count_of(left, "incident")));
  }
  commit();
  work_.emplace([this](bool idle) { return keep_up(idle); });
}

IncidentKeeper::~IncidentKeeper() {
  // A task may post another, so the queue must still be here while they run.
  work_->wait_until_idle();
  work_.reset();
  if (const std::uint64_t left = metrics_.backlog(); left > 0)
    complaints_.write(fmt::format("trace-gpu: stopped with at least {} not examined\n", count_of(left, "incident")));
  commit();
}

void IncidentKeeper::post(DueJob job) {
  const std::size_t bytes = job.bytes;
  const std::uint32_t owner = job.owner;
  // Whoever has filled the queue is the one to lose by it. A small job is still let in beside a large one's loop.
  const std::size_t limit = bytes < most_waiting_bytes_ / 64 ? most_waiting_bytes_ / 4 * 5 : most_waiting_bytes_;
  if (work_->waiting_cost() > limit && work_->has_waiting(owner)) return lose_job(owner, job.noticed);
  const Time since = Clock::now();
  metrics_.add_backlog(since, 1);
  work_->post([this, job = std::move(job), since]() mutable { begin(std::move(job), since); }, bytes, owner);
}

void IncidentKeeper::hurry(Time examine_until, Time count_until) {
  examine_until_ = examine_until;
  count_until_ = count_until;
  if (command_) command_->end_by(count_until);
}

void IncidentKeeper::lose_job(std::uint32_t owner, Time noticed) {
  metrics_.count_loss("incident-queue");
  ledger_.note_unexamined(owner, noticed);
}

bool IncidentKeeper::try_to(std::uint32_t owner, Time noticed, const std::function<void()>& examine) {
  metrics_.set_busy_since(Clock::now());
  store_.note_backlog(metrics_.backlog() + uncommitted_.size());
  try {
    examine();
    return true;
  } catch (const std::exception& failure) {
    lose_job(owner, noticed);
    complaints_.write(printable(fmt::format("trace-gpu: cannot examine a job: {}", failure.what())) + "\n");
    return false;
  }
}

// Until a job has been replayed, it counts in the backlog as one incident.
void IncidentKeeper::begin(DueJob job, Time since) {
  if (Clock::now() > count_until_.load()) return ledger_.note_unexamined(job.owner, job.noticed);
  // The examiner takes the job, and readers must go on waiting until they can be told if it fails.
  const JobLedger::Token work = job.work;
  std::shared_ptr<JobExaminer::Progress> progress;
  try_to(job.owner, job.noticed, [&] { progress = examiner_.begin(std::move(job)); });
  metrics_.add_backlog(since, progress ? std::ssize(progress->waiting) - 1 : -1);
  if (progress) step(progress, since);
}

void IncidentKeeper::step(const std::shared_ptr<JobExaminer::Progress>& progress, Time since) {
  const DueJob& job = progress->job;
  if (Clock::now() > count_until_.load()) return ledger_.note_unexamined(job.owner, job.noticed);
  const std::ptrdiff_t before = std::ssize(progress->waiting);
  if (!try_to(job.owner, job.noticed, [&] { examiner_.step(*progress, Clock::now() > examine_until_.load()); }))
    progress->waiting.clear();
  metrics_.add_backlog(since, std::ssize(progress->waiting) - before);
  if (!uncommitted_.empty()) uncommitted_work_.push_back(job.work);
  if (progress->waiting.empty()) return;
  work_->post_first([this, progress, since] { step(progress, since); }, job.bytes, job.owner);
}

Time IncidentKeeper::keep_up(bool idle) {
  if (idle) metrics_.set_busy_since(Clock::now());
  const bool at_rest = idle && uncommitted_.empty();
  if (Clock::now() - last_commit_ >= commit_interval) commit();
  // glibc keeps what a burst has freed.
  if (at_rest) malloc_trim(0);
  metrics_.set_busy_since(std::nullopt);
  return last_commit_ + (uncommitted_.empty() ? upkeep_interval : commit_interval);
}

bool IncidentKeeper::keep(const Occurrence& occurrence, std::string_view recording) {
  outcomes_.push_back(store_.add(occurrence, recording));
  uncommitted_.push_back(occurrence);
  const bool saved = !outcomes_.back().path.empty();
  // The next step may be seconds of unwinding.
  if (!recording.empty()) commit();
  return saved;
}

// An incident is announced only once it is on disk, or has failed to get there.
void IncidentKeeper::commit() {
  store_.expire(std::chrono::system_clock::now());
  const std::string commit_error = store_.commit();
  std::string error = commit_error;
  metrics_.set_store(store_.usage());
  for (std::size_t i = 0; i < uncommitted_.size(); i++) {
    Occurrence& occurrence = uncommitted_[i];
    const Store::Added& outcome = outcomes_[i];
    occurrence.file = outcome.path;
    if (!outcome.error.empty()) error = outcome.error;
    metrics_.count_incident(occurrence);
    if (command_ && !occurrence.command_ran) metrics_.count_loss("on-incident");
    ledger_.note_incident(occurrence);
    if (!log_.write(log_line(occurrence, outcome.count, outcome.error.empty() ? commit_error : outcome.error)))
      metrics_.count_loss("log-lines");
  }
  uncommitted_.clear();
  outcomes_.clear();
  uncommitted_work_.clear();
  store_.note_backlog(metrics_.backlog());
  std::vector<std::string> warnings = store_.take_warnings();
  if (!error.empty() && std::exchange(last_error_, error) != error) warnings.push_back(error);
  for (const std::string& warning : warnings) complaints_.write("trace-gpu: " + printable(warning) + "\n");
  last_commit_ = Clock::now();
}

}  // namespace tracegpu
