// The agent's sockets, which lie in its store.
#pragma once

#include <string>

#include "base/handles.h"

namespace tracegpu {

// A listening socket that any user may connect to. It does not block, and its name goes with it.
class StoreSocket {
 public:
  // Throws if it cannot be made.
  StoreSocket(const std::string& store, const char* name, int type);
  ~StoreSocket();
  StoreSocket(const StoreSocket&) = delete;
  StoreSocket& operator=(const StoreSocket&) = delete;

  int get() const { return socket_.get(); }

  struct Client {
    Fd socket;  // empty if nobody is waiting
    std::uint32_t user = 0;
  };
  Client accept() const;

 private:
  Fd store_;
  const char* name_;
  Fd socket_;
};

// Empty, with errno, if no agent takes the connection.
Fd connect_in_store(const std::string& store, const char* name, int type);

}  // namespace tracegpu
