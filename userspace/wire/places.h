// Where the agent, the uplink and the command line find each other on one node.
#pragma once

#include <string>

namespace tracegpu {

inline constexpr char default_store[] = "/var/lib/trace-gpu";
// The agent's socket for the uplink, in the store.
inline constexpr char socket_for_uplink[] = "uplink.socket";
// The uplink's socket for users, in its own folder.
inline constexpr char socket_for_users[] = "users.socket";

// The store is root's alone, so the uplink's folder lies beside it.
inline std::string uplink_folder(const std::string& store) {
  return store.substr(0, store.find_last_not_of('/') + 1) + "-uplink";
}

}  // namespace tracegpu
