// A rank that holds up the others, in a job that is moving. It is no failure of that job.
#pragma once

#include "incidents/kinds/kind.h"
#include "incidents/time/stragglers.h"

namespace tracegpu {

struct Slow {
  static constexpr std::string_view name = "slow";

  std::shared_ptr<const JobTime> job;
  Straggler straggler;

  struct Trigger {
    static bool is_set_off_by(const Event& event) { return std::holds_alternative<Profiled>(event.what); }
  };

  // It takes all the ranks to show it, so `find_slow_ranks` finds it.
  static void find(const Timeline& /*timeline*/, const Process& /*process*/, std::vector<Incident>& /*found*/) {}
  static bool may_be_in(const Process& process) { return process.profile != nullptr; }
  static bool is_complete(const Incident& /*incident*/) { return true; }
  static std::string title() { return "Slowdown"; }
  static std::string how_it_failed() { return "a slowdown"; }
  static std::vector<ThreadView> threads(const Timeline& /*timeline*/, const Incident& /*incident*/) { return {}; }
  std::vector<std::string> signature_parts() const;
  static std::vector<const Snapshot*> telling_snapshots(const Incident& /*incident*/) { return {}; }

  const RankTime& rank() const { return job->ranks[straggler.rank]; }
  // How much more of its time than of the others' this takes.
  double extra(Use use) const;
  // What takes most of the time for which the others wait.
  Use main_use() const;
};

// Compares the ranks on these hosts, and replaces the slow incidents of each with what that shows. `incidents` has a
// list for each host.
void find_slow_ranks(std::span<const Timeline* const> hosts, std::span<std::vector<Incident>* const> incidents);

}  // namespace tracegpu
