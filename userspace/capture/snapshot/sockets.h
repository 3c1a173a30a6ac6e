// The sockets of a network namespace, as the kernel's sock_diag lists them.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "bpf/records.h"
#include "timeline/look.h"

namespace tracegpu {

struct KnownSocket {
  OpenKind kind = OpenKind::other_socket;
  SocketState state;
};

// "10.0.3.7:9000". An IPv4 peer of an IPv6 socket is written as its own host would write it, so that the two ends
// match.
std::string endpoint(int family, const std::uint32_t* address, unsigned port);

struct ListedSocket {
  SocketState state;
  std::uint64_t inode = 0;  // 0 for a connection that has been closed, and only waits out its time
  std::uint32_t uid = 0;
};

// From a process's or a thread's folder in /proc, with its slash. This needs neither the kernel's module nor a way into
// the namespace, but it says nothing of the traffic.
std::vector<ListedSocket> tcp_sockets_in_proc(const std::string& folder, int family);

// Lists each namespace once, so one of these serves one look at a job. Any thread may call it.
class SocketTables {
 public:
  using Table = std::map<std::uint64_t, KnownSocket>;  // by inode

  // It may move the calling thread into the task's network namespace, so that thread must have no other use for one.
  const Table& of(const tg_task& task);

 private:
  std::mutex mutex_;
  std::map<std::string, Table> tables_;
};

}  // namespace tracegpu
