// The uplink's command line.
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "fleet/service.h"
#include "uplink/uplink.h"

int main(int argc, char** argv) {
  using namespace tracegpu;
  using namespace std::chrono_literals;
  std::array<char, 256> own_name{};
  gethostname(own_name.data(), own_name.size() - 1);
  UplinkSettings s{.host = own_name.data()};
  const auto broker = settings_of(s.broker);
  const std::vector<Setting> settings{
      broker[0],
      broker[1],
      {"store", "DIR", "The agent's store (default /var/lib/trace-gpu). The uplink keeps its own files in DIR-uplink",
       [&s](const std::string& value) { return set_path(s.store, value); }},
      {"host", "NAME", "This node's name, as the agent and its certificate have it (default: its host name)",
       [&s](const std::string& value) -> Wanted {
         s.host = value;
         return is_node_name(value) ? "" : "a name of letters, digits, dots, - and _";
       }},
      {"heartbeat", "TIME", "Tell the hub this often that the node is alive; it is silent after three (default 10s)",
       [&s](const std::string& value) -> Wanted {
         s.heartbeat = parse_duration(value).value_or(0s);
         return s.heartbeat < 500ms || s.heartbeat > 1min ? "a duration from 500ms to 60s" : "";
       }}};
  const auto run = [&s] {
    if (geteuid() == 0)
      throw Error(ExitStatus::usage,
                  "the uplink faces the network, and must not be root: run it as trace-gpu-uplink, or as the agent's "
                  "uplink_user");
    if (!is_node_name(s.host))
      throw Error(ExitStatus::usage, "this host's name cannot be a node's: give it and the agent --host");
    // The library's threads hold on to it, so it is never destroyed.
    static Uplink* const uplink = new Uplink(s);
    uplink->run();
  };
  return run_service({"uplink", "Sends this node's jobs and failures to the fleet's hub, and asks it users' questions.",
                      settings, run},
                     argc, argv);
}
