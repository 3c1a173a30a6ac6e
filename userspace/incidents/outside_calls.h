// The calls to the outside world that bear on an incident: its own that failed, and what any process did.
#pragma once

#include <functional>

#include "incidents/incident.h"

namespace tracegpu {

// Whether healthy programs meet this error all the time.
bool is_routine_error(int error);

// The failed call that the incident reports, tied to it by thread, time and subject. Null if there is none.
const OutsideCall* call_that_failed(const Incident& incident);

// Those of the process in the minute before the incident, oldest first.
std::vector<const OutsideCall*> recent_failed_calls(const Incident& incident);

// A call of any process on any host.
struct PlacedCall {
  const Timeline* timeline = nullptr;
  const Process* process = nullptr;
  const OutsideCall* call = nullptr;
  // These are on the clock of the incident's host. The last two are Time::max() if that has not happened.
  Time time;
  Time closed;  // by a call
  Time ended;   // its process
};

// Those that `is_wanted`, on this host and on the others that were joined with it, oldest first.
std::vector<PlacedCall> calls_on_all_hosts(const Timeline& home, const Incident& incident,
                                           const std::function<bool(const OutsideCall&)>& is_wanted);

}  // namespace tracegpu
