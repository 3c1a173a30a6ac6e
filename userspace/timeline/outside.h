// A process's dealings with the world outside it: the calls that failed, its acts on files and ports, and its fabric.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "timeline/stack.h"

namespace tracegpu {

struct Mount {
  std::string point;
  std::string type;
  std::string source;           // a device, or a server and its export
  std::uint64_t size = 0;       // in bytes, where the mount's options give it
  bool went_read_only = false;  // it was mounted for writing, and its filesystem refuses that
};

// What had a port when a bind to it failed.
struct PortHolder {
  enum class Kind { own_user, other_user, closed_connections };
  Kind kind = Kind::own_user;
  Pid pid{};  // these two are given only for a process of the same user
  std::string name;
};

// These stand beside the values of errno.
inline constexpr int end_of_stream = 1000;  // a receive found that the peer had closed the connection
inline constexpr int gave_up = 1001;        // a socket was closed while its connect had no answer

enum class Act {
  none,  // the call failed
  opened_to_write,
  opened_fresh,  // to read it, while it was open for writing or had just been written
  made_folder,
  removed,
  renamed,
  truncated,
  shared_offset,  // it sought in an open file, just after another process had
  bound,
  listened,
  connected,  // or accepted a connection
  closed,
  armed_timer,
};

// An event too. Its paths are absolute, unless they begin with "...", and have their secrets masked.
struct OutsideCall {
  Time time;
  Tid tid{};
  std::string name;
  int error = 0;
  Act act = Act::none;
  std::optional<int> descriptor;
  std::string path;
  std::string new_path;
  std::string local;  // "10.0.3.7:9000"
  std::string peer;
  std::uint64_t size = 0;   // of an open file
  bool has_writer = false;  // some process of this host had it open for writing
  Pid other{};              // that shares the offset
  std::optional<Mount> mount;
  std::optional<PortHolder> holder;
  Stack line;                  // the innermost Python frame, and then the user's own
  std::optional<Time> closed;  // of the descriptor that it opened

  bool is_open_at(Time moment) const { return time <= moment && closed.value_or(Time::max()) > moment; }
};

// Adds it to a process's list, which is in time order. Each act and each errno pushes out only its like.
void remember_call(std::vector<OutsideCall>& all, OutsideCall call);

// Whether they have one port, and one address unless either stands for all of the host's.
bool may_be_same_endpoint(std::string_view one, std::string_view other);

struct CounterRise {
  std::string name;
  std::uint64_t by = 0;
};

// A port of an InfiniBand or RoCE device that a process has open.
struct FabricPort {
  std::string device;
  int number = 0;
  bool is_active = false;
  std::optional<bool> was_active;  // at the first reading, if this is a later one
  std::vector<CounterRise>
      rises;  // of its counters of faults, in the last 15 to 30 minutes, or since the job was first seen
};

// An event too.
struct FabricState {
  Time time;
  std::vector<FabricPort> ports;
};

}  // namespace tracegpu
