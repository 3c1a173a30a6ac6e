// The hub's command line, and the start of its threads.
#include <fmt/core.h>

#include "base/own_program.h"
#include "examine/own_process.h"
#include "fleet/service.h"
#include "hub/intake.h"
#include "hub/join/child.h"
#include "hub/join/sandbox.h"
#include "hub/judge.h"
#include "hub/live.h"
#include "hub/pages/server.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

Duration expire(Database& database, const HubSettings& settings) {
  database.query("select expire(make_interval(secs => $1), $2)", {seconds_of(settings.keep_age), settings.keep_size});
  return std::min<Duration>(settings.keep_age, 1min);
}

// Its threads use what is on this stack, so once they have started it never returns.
[[noreturn]] void run_hub(const HubSettings& settings) {
  // Each recording of a job is handed to the sandbox as a file.
  raise_file_limit();
  static_cast<void>(read_site_knowledge(settings.known_failures_file));
  Database(settings.database).migrate();
  PageServer pages(settings);
  Hub hub(settings);
  LiveMessages live(hub);
  Intake intake(hub);
  Judge judge(hub);
  keep_running(settings, [&](Database& database) { return live.save_beats(database); });
  keep_running(settings, [&](Database& database) { return intake.step(database); });
  keep_running(settings, [&](Database& database) { return expire(database, settings); });
  for (int i = 0; i < 2; i++) keep_running(settings, [&](Database& database) { return judge.step(database); });
  pages.start(hub);
  say(pages.address().empty() ? "the hub is running, with no pages"
                              : fmt::format("the hub is running; its pages are at http://{}/", pages.address()));
  while (!wait_for_stop(1s)) hub.broker.check();
  judge.finish_commands();
  stop_service();
}

}  // namespace
}  // namespace tracegpu

int main(int argc, char** argv) {
  using namespace tracegpu;
  if (argc == 3 && argv[1] == join_command) run_join(argv[2]);
  remember_own_command(argc);
  HubSettings settings;
  return run_service(
      {"hub", "Joins the evidence of a job's nodes into one verdict, and shows a fleet's failures in one place.",
       settings_of(settings), [&] { run_hub(settings); }},
      argc, argv);
}
