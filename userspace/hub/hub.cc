#include "hub/hub.h"

#include <fmt/core.h>

#include <mutex>
#include <thread>

#include "base/budget.h"
#include "base/text.h"

namespace tracegpu {

using namespace std::chrono_literals;

void Hub::refuse(std::string_view node, std::string_view why) {
  static std::mutex mutex;
  static Budget budget{1min, 1};
  refused++;
  const std::lock_guard lock(mutex);
  if (budget.left(Clock::now()) < 6s) return;
  budget.spend(6s, Clock::now());
  say(fmt::format("refused a message from {}: {}", shortened(node, 253), shortened(why, 300)));
}

double wall_seconds(Time time) {
  return seconds_of(std::chrono::system_clock::now().time_since_epoch() - (Clock::now() - time));
}

void keep_running(const HubSettings& settings, std::function<Duration(Database&)> step) {
  std::thread([&settings, step = std::move(step)] {
    Database database(settings.database);
    std::string trouble;
    while (true) {
      try {
        std::this_thread::sleep_for(step(database));
        trouble.clear();
      } catch (const std::exception& failure) {
        if (std::exchange(trouble, failure.what()) != failure.what()) say(trouble + "; trying again");
        std::this_thread::sleep_for(1s);
      }
    }
  }).detach();
}

}  // namespace tracegpu
