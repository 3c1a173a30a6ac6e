// What the uplink's and the hub's `main` share.
#pragma once

#include "base/error.h"
#include "base/settings.h"

namespace tracegpu {

struct Service {
  std::string name;  // "hub" is the program trace-gpu-hub, and reads /etc/trace-gpu/hub.toml
  std::string description;
  std::vector<Setting> settings;
  // It starts the service's threads, and ends with `stop_service`.
  std::function<void()> run;
};

// Applies the settings, and runs the service. Returns the status of an error.
int run_service(const Service& service, int argc, char** argv);

// Whether a signal to stop has come within that time.
bool wait_for_stop(Duration limit);

// Ends the process with its threads as they are. All that must last is on disk at every moment, as it must be for
// SIGKILL.
[[noreturn]] void stop_service(ExitStatus status = ExitStatus::ok);

}  // namespace tracegpu
