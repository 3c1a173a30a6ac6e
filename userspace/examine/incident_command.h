// The command of --on-incident.
#pragma once

#include <array>
#include <atomic>

#include "base/invoking_user.h"
#include "base/settings.h"
#include "base/work_queue.h"
#include "incidents/incident.h"

namespace tracegpu {

struct CommandOptions {
  std::string command;  // for /bin/sh; empty if there is none
  Duration limit = std::chrono::minutes(1);
};

// The settings "on-incident" and "on-incident-limit", which write to `options`.
std::array<Setting, 2> settings_of(CommandOptions& options);

// Runs the command once for each incident, on threads of its own. One thread may post to it. A job's text reaches the
// command only on its standard input and in its environment.
class IncidentCommand {
 public:
  // With an empty `environment`, the command gets this process's own.
  IncidentCommand(CommandOptions options, User user, std::vector<std::string> environment = {});

  bool has_room() const;
  // False if too many are waiting, so that this one will not run.
  bool post(const Timeline& timeline, const Incident& incident);
  // The same, for a report that is ready. Each variable's name lacks its TRACE_GPU_.
  using Variables = std::vector<std::pair<std::string_view, std::string>>;
  bool post(std::string report, const Variables& variables);
  // Any thread may call it. A command that is still running then is killed, and no later one starts.
  void end_by(Time deadline) { deadline_ = deadline; }
  void wait_until_idle() const { std::ranges::for_each(queues_, &WorkQueue::wait_until_idle); }

 private:
  void run(const std::string& report, const std::vector<std::string>& environment) const;

  const CommandOptions options_;
  const User user_;
  std::vector<std::string> environment_;
  std::atomic<Time> deadline_ = Time::max();
  std::array<WorkQueue, 4> queues_;  // last, so that their tasks end before what they use
};

}  // namespace tracegpu
