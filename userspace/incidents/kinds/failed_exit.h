// An exit with a failing status that no exception explains.
#pragma once

#include "incidents/job/job.h"
#include "incidents/kinds/kind.h"

namespace tracegpu {

struct FailedExit {
  static constexpr std::string_view name = "exit";

  int status = 0;
  const Stack* python_call = nullptr;  // where Python code asked for it, which the native stack no longer shows
  std::string_view message;            // that it gave to sys.exit

  // The trigger of an exception serves this kind and the wider kills too.
  struct Trigger {
    static bool is_set_off_by(const Event& /*event*/) { return false; }
  };

  static void find(const Timeline& timeline, const Process& process, std::vector<Incident>& found);
  static bool may_be_in(const Process& process);
  static bool is_complete(const Incident& /*incident*/) { return true; }
  std::string title() const { return "Exit " + std::to_string(status); }
  std::string how_it_failed() const { return "exit " + std::to_string(status); }
  std::vector<ThreadView> threads(const Timeline& timeline, const Incident& incident) const;
  std::vector<std::string> signature_parts() const { return {std::to_string(status)}; }
  static std::vector<const Snapshot*> telling_snapshots(const Incident& incident);
};

}  // namespace tracegpu
