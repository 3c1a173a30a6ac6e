// The agent's socket for snapshots. Each request is served by a new process, so no client can stall the agent, and none
// is served by a process that holds another user's data.
#pragma once

#include <map>
#include <thread>

#include "agent/settings.h"
#include "base/budget.h"
#include "base/folder_socket.h"
#include "base/handles.h"

namespace tracegpu {

class SnapshotListener {
 public:
  // Throws if the socket cannot be made in the store.
  explicit SnapshotListener(const AgentSettings& settings);
  ~SnapshotListener();
  SnapshotListener(const SnapshotListener&) = delete;
  SnapshotListener& operator=(const SnapshotListener&) = delete;

 private:
  // These run on its own thread.
  void listen_until_stopped();
  void admit(const Fd& client, uid_t user);
  // Empty if this user's request can be served now.
  std::string reason_to_refuse(uid_t user, Time now);

  const AgentSettings& settings_;
  FolderSocket socket_;
  Pipe stop_ = make_pipe();
  std::map<uid_t, pid_t> serving_;
  std::map<uid_t, Budget> budgets_;
  std::thread thread_;
};

}  // namespace tracegpu
