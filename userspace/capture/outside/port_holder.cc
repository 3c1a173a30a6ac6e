#include "capture/outside/port_holder.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "capture/detached_task.h"
#include "capture/snapshot/open_files.h"

namespace tracegpu {
namespace {

std::optional<PortHolder> search_for_holder(Pid pid, const std::string& address) {
  const std::string folder = fmt::format("/proc/{}/", pid);
  struct stat owner {};
  if (stat(folder.c_str(), &owner) != 0) return std::nullopt;
  std::optional<PortHolder> holder;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ListedSocket& each : tcp_sockets_in_proc(folder, family)) {
      if (!may_be_same_endpoint(each.state.local, address)) continue;
      if (each.inode == 0) {
        holder = {PortHolder::Kind::closed_connections};
        continue;
      }
      if (each.uid != owner.st_uid) return {{PortHolder::Kind::other_user}};
      std::atomic<std::uint64_t> reads = 0;
      const auto found = find_outside_holders({{each.uid, fmt::format("socket:[{}]", each.inode)}}, {}, reads);
      if (found.empty()) return PortHolder{};
      return {{PortHolder::Kind::own_user, found.begin()->second.pid, found.begin()->second.name}};
    }
  }
  return holder;
}

}  // namespace

void PortHolders::observe(Pid pid, OutsideCall& call) {
  const Time began = Clock::now();
  if (call.error != EADDRINUSE || call.local.empty() || began < next_search_) return;
  const auto search = [pid, address = call.local] { return search_for_holder(pid, address); };
  call.holder = result_within(std::chrono::milliseconds(200), search).value_or(std::nullopt);
  next_search_ = began + 50 * (Clock::now() - began);
}

}  // namespace tracegpu
