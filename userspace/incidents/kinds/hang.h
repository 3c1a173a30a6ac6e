// A job that has stopped making progress. Its process and thread are those at the end of the chain of waits.
#pragma once

#include "incidents/kinds/kind.h"
#include "incidents/waits/chain.h"

namespace tracegpu {

struct Hang {
  static constexpr std::string_view name = "hang";

  std::shared_ptr<const WaitGraph> graph;
  Chain chain;
  bool timed_out = false;  // ranks gave up waiting for a collective
  std::optional<Time> moved_again;
  bool cut_short = false;  // the job was ended so soon that its wait might have ended by itself

  struct Trigger {
    static bool is_set_off_by(const Event& event);
  };

  // A hang belongs to no one process, so `add_hangs` finds it.
  static void find(const Timeline& /*timeline*/, const Process& /*process*/, std::vector<Incident>& /*found*/) {}
  static bool may_be_in(const Process& process) { return !process.looks.empty(); }
  static bool is_complete(const Incident& /*incident*/) { return true; }
  static std::string title() { return "Hang"; }
  static std::string how_it_failed() { return "a hang"; }
  std::vector<ThreadView> threads(const Timeline& timeline, const Incident& incident) const;
  std::vector<std::string> signature_parts() const;
  static std::vector<const Snapshot*> telling_snapshots(const Incident& /*incident*/) { return {}; }

  const Waiter& step(std::size_t i) const { return graph->waiters[chain.steps[i]]; }
  // Those that wait as this step does. In a long chain, where each has a step of its own, it is only that one.
  std::vector<std::size_t> company_at(std::size_t i) const {
    return chain.steps.size() > 32 ? std::vector{chain.steps[i]} : graph->company_of(chain.steps[i]);
  }
  // The last on the chain, unless that is only waiting for other ranks to come round a cycle. A place in the graph.
  std::size_t origin() const;
  const Waiter& end() const { return graph->waiters[origin()]; }
  // For how long, at least, nothing on the chain had moved when it was looked at.
  Duration standstill() const;
  // Otherwise it may have begun at any time before the snapshot did.
  bool start_is_known() const;
};

// An incident with no findings yet.
Incident incident_of(Hang hang);

}  // namespace tracegpu
