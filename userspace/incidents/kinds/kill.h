// A death by any signal that is no crash, or a failing exit in answer to a request to stop. SIGINT is no failure.
#pragma once

#include "incidents/kinds/fatal_signal.h"

namespace tracegpu {

struct Kill : FatalSignal {
  static constexpr std::string_view name = "kill";

  bool handled = false;  // it caught the signal, and then exited
  struct Raised {
    Time time;
    const PythonException* exception = nullptr;
  };
  std::optional<Raised> raised;  // what it then died of

  struct Trigger {
    static bool is_set_off_by(const Event& event);
  };

  static void find(const Timeline& timeline, const Process& process, std::vector<Incident>& found);
  static bool may_be_in(const Process& process);
  static bool is_complete(const Incident& /*incident*/) { return true; }
  static std::vector<ThreadView> threads(const Timeline& timeline, const Incident& incident);
  // Where a process stands when it is killed is luck.
  static std::vector<const Snapshot*> telling_snapshots(const Incident& /*incident*/) { return {}; }
};

}  // namespace tracegpu
