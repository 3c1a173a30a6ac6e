// The sockets of the agent and of the uplink, which lie in their folders.
#pragma once

#include <string>

#include "base/handles.h"

namespace tracegpu {

// A listening socket that any user may connect to. It does not block, and its name goes with it.
class FolderSocket {
 public:
  // Throws if it cannot be made.
  FolderSocket(const std::string& folder, const char* name, int type);
  ~FolderSocket();
  FolderSocket(const FolderSocket&) = delete;
  FolderSocket& operator=(const FolderSocket&) = delete;

  int get() const { return socket_.get(); }

  struct Client {
    Fd socket;  // empty if nobody is waiting
    std::uint32_t user = 0;
  };
  Client accept() const;

 private:
  Fd folder_;
  const char* name_;
  Fd socket_;
};

// Empty, with errno, if no server takes the connection.
Fd connect_in_folder(const std::string& folder, const char* name, int type);

}  // namespace tracegpu
