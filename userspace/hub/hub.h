// What the hub's threads share. All that must last is in PostgreSQL, so any of it may be killed at any moment.
#pragma once

#include <atomic>

#include "hub/database.h"
#include "hub/settings.h"

namespace tracegpu {

struct Hub {
  explicit Hub(HubSettings given) : settings(std::move(given)), broker(settings.broker) {}

  // Counts a message that is not taken, and says why for the first few in a minute.
  void refuse(std::string_view node, std::string_view why);

  const HubSettings settings;
  Broker broker;
  // The heartbeats up to this time are in the database. It is in seconds since 1970.
  std::atomic<double> heard_until = 0;
  std::atomic<std::uint64_t> taken = 0;
  std::atomic<std::uint64_t> refused = 0;
  std::atomic<std::uint64_t> joined = 0;
  std::atomic<std::uint64_t> unreadable = 0;  // recordings
};

// Seconds since 1970.
double wall_seconds(Time time = Clock::now());
inline double seconds_of(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Calls `step` for ever on a thread of its own, which has a connection of its own. `step` returns how long to pause. If
// it throws, the reason is said once, and it is tried again a second later.
void keep_running(const HubSettings& settings, std::function<Duration(Database&)> step);

}  // namespace tracegpu
