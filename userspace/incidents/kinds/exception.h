// A Python exception that ended a process: nothing caught it, or its handler exited with a failing status.
#pragma once

#include "incidents/endings/python_ending.h"
#include "incidents/job/job.h"
#include "incidents/kinds/kind.h"

namespace tracegpu {

struct Exception {
  static constexpr std::string_view name = "exception";

  const ExceptionSeen* seen = nullptr;
  std::span<const PythonException> chain;      // the exception, and then those that led to it; never empty
  const Stack* exit_call = nullptr;            // in its handler, if it had one
  bool passed_on = false;                      // this is a worker, which sent it to the process that it ended
  const ExceptionSeen* passed_from = nullptr;  // and this is the other end of that
  std::shared_ptr<const Stack> traceback;      // its own, or the one that a text quotes where that has been lost

  using Trigger = JobWatch;

  static void find(const Timeline& timeline, const Process& process, std::vector<Incident>& found);
  static bool may_be_in(const Process& process);
  // A rank may never get to the end of its shutdown, and its peers are failing meanwhile.
  static bool is_complete(const Incident& /*incident*/) { return true; }
  std::string title() const { return chain[0].type; }
  std::string how_it_failed() const { return title(); }
  std::vector<ThreadView> threads(const Timeline& timeline, const Incident& incident) const;
  std::vector<std::string> signature_parts() const { return {chain[0].type}; }
  static std::vector<const Snapshot*> telling_snapshots(const Incident& /*incident*/) { return {}; }
};

}  // namespace tracegpu
