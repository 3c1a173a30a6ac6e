// Looks at one job, each of which continues the one before, and the events that tell of them.
#pragma once

#include "capture/collector.h"
#include "capture/profile/profiler.h"

namespace tracegpu {

// What the collector's thread gathers for a look, which any thread can then take.
struct LookOrder {
  std::vector<LookTarget> targets;
  std::vector<Event> cuda_logs;
  bool thorough = false;

  // Events that must not wait for the look go to `events`.
  static LookOrder prepare(Collector& collector, const std::vector<Pid>& pids, bool thorough,
                           std::vector<Event>& events);
};

struct JobSample {
  Time time;
  JobLook job;
  std::vector<Event> cuda_logs;
  Duration took{};
  Profiles profiles;  // of the time that led up to it
};

// It can take seconds, if a process does not answer.
JobSample take_look(Looker& looker, LookOrder order, const JobSample* earlier);

// `now` is the time of the events, which may be long after that of the look.
void add_look_events(const JobSample& sample, LookReason reason, Time still_since, Time now,
                     std::vector<Event>& events);

void add_profile_events(const Profiles& profiles, Time now, std::vector<Event>& events);

}  // namespace tracegpu
