#include "agent/agent.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>

#include "agent/jobs/incident_keeper.h"
#include "agent/metrics/server.h"
#include "agent/requests/listener.h"
#include "agent/requests/status_listener.h"
#include "agent/uplink/uplink_server.h"
#include "base/error.h"
#include "base/text.h"
#include "capture/pace.h"
#include "examine/console.h"
#include "examine/own_process.h"
#include "examine/watch/hang_watch.h"
#include "stacks/sandbox.h"
#include "version.h"

namespace tracegpu {
namespace {

CaptureOptions capture_for(const AgentSettings& settings) {
  CaptureOptions capture = settings.capture;
  capture.whole_host = capture.cgroup.empty();
  capture.cuda.hot_probes = capture.cuda.mode == CudaMode::uprobes;
  capture.cuda.xids_from_start = true;
  capture.shares_rings = true;
  return capture;
}

// This is all of sd_notify that is needed. A leading "@" stands for the zero byte of an abstract address.
void tell_systemd_of_readiness() {
  const char* path = getenv("NOTIFY_SOCKET");
  if (path == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = std::string_view(path).copy(address.sun_path, sizeof(address.sun_path));
  if (address.sun_path[0] == '@') address.sun_path[0] = 0;
  constexpr std::string_view message = "READY=1";
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), message.data(), message.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + length);
}

}  // namespace

int run_agent(const AgentSettings& settings) {
  const Fd signals = catch_signals();
  raise_file_limit();
  tune_allocator();
  Features::require_privileges();
  Store store(settings.store, settings.limits);
  std::optional<Metrics> metrics;  // it must outlive the server
  std::optional<MetricsServer> server;
  if (!settings.listen.host.empty()) server.emplace(settings.listen);
  Collector collector(capture_for(settings));
  Header header = collector.header();
  header.tool_version = TRACE_GPU_VERSION;
  if (!settings.host.empty()) header.host = settings.host;
  metrics.emplace(header, settings.limits);
  JobLedger ledger;
  // It must outlive the keeper, so that readers also wait for an agent that is stopping.
  std::optional<StatusListener> readers;
  try {
    readers.emplace(settings.store, ledger);
  } catch (const Error& error) {
    say(fmt::format("{}; list, report and collect will not wait for the agent", error.what()));
  }
  // The unwinder runs as nobody, and not as the job's user, who could stop it.
  std::atomic<Time> unwind_until = Time::max();
  IncidentKeeper keeper(settings, header, store, *metrics, ledger, [&](const std::vector<StackRef>& stacks) {
    // A user can make their own files as slow as they like, and that must not delay other users' reports.
    return unwind_in_sandbox(stacks, User{}, [&](Duration stalled) {
      return Clock::now() > unwind_until.load() || (stalled >= std::chrono::seconds(2) && keeper.holds_up_others());
    });
  });
  Jobs jobs(settings.window_size, settings.kills, ledger, header.host);
  std::optional<HangWatch> hang_watch;
  if (settings.hangs != Hangs::off)
    hang_watch.emplace(collector, WatchOptions{settings.hang_after, settings.hangs == Hangs::all, settings.slow_after},
                       [&](Pid pid) { return jobs.number_of_job(pid); });

  const auto take = [&](std::vector<Event> events, bool last) {
    if (hang_watch) events = hang_watch->pass(std::move(events));
    metrics->count_events(events);
    jobs.take(std::move(events), collector.take_holds());
    for (DueJob& job : jobs.take_due(Clock::now(), last)) keeper.post(std::move(job));
    metrics->set_jobs(jobs.count(), jobs.processes(), jobs.routine_kills());
  };
  take(collector.attach({}), false);
  if (server) server->start(*metrics);
  std::optional<SnapshotListener> listener;
  try {
    if (settings.snapshots) listener.emplace(settings);
  } catch (const Error& error) {
    say(fmt::format("{}; snapshots will need sudo", error.what()));
  }
  Gatherer gatherer;
  std::optional<UplinkServer> uplink;
  try {
    uplink.emplace(settings, header.host, ledger.holdings(), *metrics, gatherer);
  } catch (const Error& error) {
    say(fmt::format("{}; no uplink can reach this agent", error.what()));
  }
  tell_systemd_of_readiness();
  const std::string& cgroup = settings.capture.cgroup;
  say(fmt::format("watching {} ({} so far); incidents go to {}{}",
                  cgroup.empty() ? "the whole host" : "cgroup " + cgroup, count_of(jobs.processes(), "process"),
                  settings.store, server ? fmt::format(", metrics to http://{}/metrics", server->address()) : ""));

  while (!is_asked_to_stop(signals)) {
    collector.wait(signals.get(),
                   std::min({jobs.next_due(), gatherer.next_due(), hang_watch ? hang_watch->next_due() : Time::max()}) -
                       Clock::now());
    const Time polled = Clock::now();
    take(collector.poll(), false);
    if (auto events = gatherer.advance(collector, jobs, keeper); !events.empty()) take(std::move(events), false);
    ledger.note_read_until(polled - reorder_delay);
  }
  // Kubernetes and most supervisors wait at least 10 s before they kill.
  const Time asked = Clock::now();
  unwind_until = asked + std::chrono::seconds(6);
  keeper.hurry(asked + std::chrono::seconds(5), asked + std::chrono::seconds(8));
  take(collector.poll_all(), true);
  ledger.note_read_until(asked);
  return 0;
}

}  // namespace tracegpu
