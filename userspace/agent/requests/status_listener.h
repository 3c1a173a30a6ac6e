// The agent's socket for readers of the store, who wait on it until the agent has caught up.
#pragma once

#include <thread>
#include <vector>

#include "agent/jobs/ledger.h"
#include "base/folder_socket.h"

namespace tracegpu {

// It has a thread of its own, which only reads the ledger and never waits on a client. A client that it has no room for
// is hung up on, and asks again.
class StatusListener {
 public:
  // Throws if the socket cannot be made in the store.
  StatusListener(const std::string& store, const JobLedger& ledger);
  ~StatusListener();
  StatusListener(const StatusListener&) = delete;
  StatusListener& operator=(const StatusListener&) = delete;

 private:
  struct Reader {
    Fd socket;
    std::uint32_t user = 0;
    Time asked;
    std::optional<std::string> job;  // none until its question has come
  };

  void listen_until_stopped();
  void admit();
  // True once it has been answered, or has gone.
  bool serve(Reader& reader) const;

  const JobLedger& ledger_;
  FolderSocket socket_;
  Pipe stop_ = make_pipe();
  std::vector<Reader> readers_;  // oldest first
  std::thread thread_;
};

}  // namespace tracegpu
