#include "agent/metrics/metrics.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <sstream>

#include "base/text.h"
#include "timeline/cuda/codes.h"
#include "timeline/cuda/xid_catalog.h"

namespace tracegpu {

// In the order of `families`.
enum class Metrics::Name {
  incidents,
  routine_kills,
  transfers,
  dropped,
  cuda_errors,
  xids,
  lost,
  hook,
  missing,
  jobs,
  processes,
  backlog,
  backlog_age,
  store_bytes,
  store_limit,
  store_recordings,
  store_evictions,
  store_errors,
  healthy,
  build,
  anonymous,
  resident,
  cpu,
  start_time,
};

namespace {

using namespace std::chrono_literals;
using Name = Metrics::Name;

// A name that ends in "_total" is a counter's.
constexpr std::pair<std::string_view, std::string_view> families[] = {
    {"tracegpu_incidents_total", "Incidents, by their best finding."},
    {"tracegpu_routine_kills_total", "Deaths by SIGKILL that the kills setting leaves out."},
    {"tracegpu_fd_transfers_total", "Messages with descriptors, at each end."},
    {"tracegpu_fds_dropped_total", "Descriptors that were sent and did not arrive."},
    {"tracegpu_cuda_errors_total", "Recorded CUDA driver calls that failed."},
    {"tracegpu_xids_total", "Xids that the GPU driver logged."},
    {"tracegpu_lost_events_total", "What the agent could not keep."},
    {"tracegpu_hook_active", "The kernel hooks in use."},
    {"tracegpu_feature_missing", "What this kernel or these privileges do not allow."},
    {"tracegpu_jobs", "Jobs being watched."},
    {"tracegpu_processes", "Processes being watched."},
    {"tracegpu_backlog_incidents", "Incidents that are waiting to be examined."},
    {"tracegpu_backlog_age_seconds", "How long the oldest of them has waited."},
    {"tracegpu_store_bytes", "The size of the store."},
    {"tracegpu_store_limit_bytes", "The most that the store may hold."},
    {"tracegpu_store_recordings", "Recordings in the store."},
    {"tracegpu_store_evictions_total", "Recordings and signatures removed to make room."},
    {"tracegpu_store_errors_total", "Writes to the store that failed."},
    {"tracegpu_healthy", "1 while /healthz says ok."},
    {"tracegpu_build_info", "The agent's version."},
    {"tracegpu_anonymous_memory_bytes", "The agent's own memory, without its BPF maps and mapped files."},
    {"process_resident_memory_bytes", "Resident memory, in which some kernels count each BPF ring twice."},
    {"process_cpu_seconds_total", "CPU time of the agent and its unwinders."},
    {"process_start_time_seconds", "When the agent started, since 1970."},
};
static_assert(std::size(families) == static_cast<std::size_t>(Name::start_time) + 1);

std::string label(std::string_view name, std::string_view value) { return fmt::format("{}=\"{}\"", name, value); }

double cpu_seconds(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

// A job's own libcuda can return any number.
std::string bounded_result(int result) {
  const std::string name = cuda_result_name(result);
  return name.starts_with("CUDA_ERROR_") ? name : "other";
}

}  // namespace

Metrics::Metrics(const Header& header, const StoreLimits& limits) {
  series(Name::build, label("version", header.tool_version)) = 1;
  series(Name::start_time) = static_cast<double>(header.wall_clock_ns) / 1e9;
  series(Name::store_limit) = static_cast<double>(limits.size);
  for (const std::string& hook : header.hooks) series(Name::hook, label("hook", hook)) = 1;
  for (const MissingFeature& feature : header.missing) series(Name::missing, label("feature", feature.name)) = 1;
  // A counter that is born at 1 shows no increase, so the short lists start at 0.
  for (const char* end : {"sent", "received"}) series(Name::transfers, label("end", end));
  for (const Drop drop : {Drop::limit, Drop::buffer_too_small, Drop::no_buffer, Drop::socket_closed, Drop::unexplained})
    series(Name::dropped, label("reason", drop_name(drop)));
  for (const char* source :
       {"event-ring", "failure-ring", "untraced-processes", "mapping-ring", "skipped-hooks", repeated_signals,
        lost_cuda_calls, "full-maps", "incident-queue", "unexamined", "log-lines", "on-incident"})
    series(Name::lost, label("source", source));
}

double& Metrics::series(Name name, const std::string& labels) { return values_[name][labels]; }

void Metrics::count_event(const Event& event) {
  static const std::string sent_end = label("end", "sent"), received_end = label("end", "received");
  if (const auto* sent = std::get_if<DescriptorsSent>(&event.what); sent != nullptr && sent->error.empty()) {
    series(Name::transfers, sent_end)++;
  } else if (const auto* got = std::get_if<DescriptorsReceived>(&event.what); got != nullptr && !got->peeked) {
    if (got->drop != Drop::socket_closed) series(Name::transfers, received_end)++;
    if (got->drop == Drop::none) return;
    series(Name::dropped, label("reason", drop_name(got->drop))) +=
        static_cast<double>(got->end.files.size() - count_arrived(got->end));
  } else if (const auto* call = std::get_if<CudaCall>(&event.what); call != nullptr && call->failed()) {
    series(Name::cuda_errors, label("error", bounded_result(call->result.value_or(0))))++;
  } else if (const auto* lost = std::get_if<Lost>(&event.what)) {
    series(Name::lost, label("source", lost->source)) = static_cast<double>(lost->total);
  } else if (const auto* xid = std::get_if<GpuXid>(&event.what)) {
    std::uint64_t counted = 0;
    for (const GpuXid& known : xids_) {
      if (is_same_xid(known, *xid)) counted = known.count;
    }
    apply_xid(xids_, *xid);
    std::string code = xid->code >= 0 && xid->code < 256 ? std::to_string(xid->code) : "other";
    if (xid->of_switch) code = is_gpu_wide(meaning_of(*xid).action) ? "switch-fatal" : "switch";
    series(Name::xids, label("xid", code)) += static_cast<double>(xid->count - counted);
  }
}

void Metrics::count_events(const std::vector<Event>& events) {
  const std::lock_guard lock(mutex_);
  for (const Event& event : events) count_event(event);
}

void Metrics::count_incident(const Occurrence& occurrence) {
  // A guess is not charted as a cause.
  const bool explained = !occurrence.finding.empty() && occurrence.confidence != confidence_name(Confidence::possible);
  const std::lock_guard lock(mutex_);
  series(Name::incidents,
         fmt::format("{},{},{},{},{},{}", label("kind", occurrence.kind),
                     label("signal", occurrence.signal.empty() ? "none" : occurrence.signal),
                     label("finding", explained ? occurrence.finding : "unknown"), label("blame", occurrence.blame),
                     label("action", occurrence.action), label("root", root_name(occurrence.root))))++;
}

void Metrics::count_loss(std::string_view source, std::uint64_t count) {
  const std::lock_guard lock(mutex_);
  series(Name::lost, label("source", source)) += static_cast<double>(count);
}

std::uint64_t Metrics::losses() const {
  const std::lock_guard lock(mutex_);
  double total = 0;
  for (const auto& [labels, count] : values_.at(Name::lost))
    total += labels != label("source", repeated_signals) ? count : 0;
  return static_cast<std::uint64_t>(total);
}

void Metrics::set_store(const Store::Usage& usage) {
  const std::lock_guard lock(mutex_);
  series(Name::store_bytes) = static_cast<double>(usage.bytes);
  series(Name::store_recordings) = static_cast<double>(usage.recordings);
  series(Name::store_evictions) = static_cast<double>(usage.evictions);
  series(Name::store_errors) = static_cast<double>(usage.errors);
}

void Metrics::set_jobs(std::size_t jobs, std::size_t processes, std::uint64_t routine_kills) {
  const std::lock_guard lock(mutex_);
  series(Name::jobs) = static_cast<double>(jobs);
  series(Name::processes) = static_cast<double>(processes);
  series(Name::routine_kills) = static_cast<double>(routine_kills);
  last_poll_ = Clock::now();
}

void Metrics::set_busy_since(std::optional<Time> since) {
  const std::lock_guard lock(mutex_);
  busy_since_ = since;
}

void Metrics::add_backlog(Time since, std::ptrdiff_t change) {
  const std::lock_guard lock(mutex_);
  backlog_ += change;
  if ((waiting_[since] += change) == 0) waiting_.erase(since);
}

std::uint64_t Metrics::backlog() const {
  const std::lock_guard lock(mutex_);
  return backlog_;
}

Duration Metrics::longest_wait_unlocked() const {
  return waiting_.empty() ? 0s : Clock::now() - waiting_.begin()->first;
}

std::string Metrics::words_on_backlog() const {
  const std::lock_guard lock(mutex_);
  if (longest_wait_unlocked() < 3s) return {};
  return fmt::format("backlog: {} waiting, the oldest for {}", count_of(backlog_, "incident"),
                     format_duration(longest_wait_unlocked()));
}

std::string Metrics::ailment_unlocked() const {
  const Time now = Clock::now();
  if (now - last_poll_ > 30s) return "no events have been read for " + format_duration(now - last_poll_);
  if (busy_since_ && now - *busy_since_ > 10min)
    return "one incident has been in hand for " + format_duration(now - *busy_since_);
  return {};
}

std::string Metrics::ailment() const {
  const std::lock_guard lock(mutex_);
  return ailment_unlocked();
}

std::string Metrics::text() const {
  std::unique_lock lock(mutex_);
  auto values = values_;
  values[Name::healthy][""] = ailment_unlocked().empty() ? 1 : 0;
  values[Name::backlog][""] = static_cast<double>(backlog_);
  values[Name::backlog_age][""] = std::chrono::duration<double>(longest_wait_unlocked()).count();
  lock.unlock();

  double total = 0, resident = 0, shared = 0;
  std::istringstream(read_file("/proc/self/statm").value_or("")) >> total >> resident >> shared;
  values[Name::resident][""] = resident * getpagesize();
  values[Name::anonymous][""] = (resident - shared) * getpagesize();
  values[Name::cpu][""] = cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN);

  std::string text;
  for (std::size_t i = 0; i < std::size(families); i++) {
    const auto& [name, help] = families[i];
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& [labels, value] : values[static_cast<Name>(i)])
      text += fmt::format("{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", value);
  }
  return text;
}

}  // namespace tracegpu
