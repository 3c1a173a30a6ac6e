// Serves the operator's pages, their JSON, the downloads and the hub's metrics.
#pragma once

#include "hub/hub.h"

namespace httplib {
class Server;
}

namespace tracegpu {

// All but /healthz needs the password. Every link is relative, so a proxy can put the pages under any path.
class PageServer {
 public:
  // Throws if it cannot listen, or has no password. No request is answered before `start`.
  explicit PageServer(const HubSettings& settings);
  ~PageServer();
  PageServer(const PageServer&) = delete;
  PageServer& operator=(const PageServer&) = delete;

  void start(Hub& hub);
  // "127.0.0.1:9465", with the port that the kernel chose in place of 0. Empty if the pages are off.
  const std::string& address() const { return address_; }

 private:
  std::string password_;
  std::string address_;
  std::unique_ptr<httplib::Server> server_;
};

}  // namespace tracegpu
