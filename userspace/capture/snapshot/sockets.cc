#include "capture/snapshot/sockets.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <sched.h>

#include <ifaddrs.h>
#include <net/if.h>
#include <filesystem>
#include <functional>
#include <sstream>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/proc_files.h"

namespace tracegpu {
namespace {

// The kernel's TCP states, which Unix sockets use too.
constexpr unsigned tcp_connecting = 2, tcp_time_wait = 6, tcp_listening = 10;

// Calls `each` with every reply. False if the kernel has no such list.
template <class Request>
bool dump_sockets(const Request& request, const std::function<void(std::string_view)>& each) {
  struct {
    nlmsghdr header;
    Request request;
  } message{{sizeof(message), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}, request};
  const Fd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel || send(kernel.get(), &message, sizeof(message), 0) < 0) return false;
  std::string buffer(64 << 10, '\0');
  for (ssize_t size = 0; (size = recv(kernel.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    const std::string_view replies(buffer.data(), size);
    for (std::size_t at = 0; const auto reply = read_at<nlmsghdr>(replies, at);) {
      if (reply->nlmsg_type != SOCK_DIAG_BY_FAMILY || reply->nlmsg_len < NLMSG_HDRLEN)
        return reply->nlmsg_type == NLMSG_DONE && read_at<int>(replies, at + NLMSG_HDRLEN).value_or(0) == 0;
      each(replies.substr(at + NLMSG_HDRLEN, reply->nlmsg_len - NLMSG_HDRLEN));
      at += NLMSG_ALIGN(reply->nlmsg_len);
    }
  }
  return false;
}

// Attributes follow the `fixed` bytes of a reply.
std::string_view attribute_of(std::string_view reply, std::size_t fixed, unsigned type) {
  for (std::size_t at = NLMSG_ALIGN(fixed); const auto next = read_at<nlattr>(reply, at);) {
    if (next->nla_len < NLA_HDRLEN) break;
    if (next->nla_type == type) return reply.substr(at + NLA_HDRLEN, next->nla_len - NLA_HDRLEN);
    at += NLA_ALIGN(next->nla_len);
  }
  return {};
}

bool add_tcp_sockets(std::uint8_t family, SocketTables::Table& table) {
  const inet_diag_req_v2 request{.sdiag_family = family,
                                 .sdiag_protocol = IPPROTO_TCP,
                                 .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                 .idiag_states = ~(1U << tcp_time_wait)};
  return dump_sockets(request, [&](std::string_view reply) {
    const auto found = read_at<inet_diag_msg>(reply, 0);
    if (!found) return;
    SocketState state{.local = endpoint(family, found->id.idiag_src, ntohs(found->id.idiag_sport)),
                      .listening = found->idiag_state == tcp_listening,
                      .connecting = found->idiag_state == tcp_connecting,
                      .unread = found->idiag_rqueue};
    if (!state.listening) {
      tcp_info info{};
      attribute_of(reply, sizeof(*found), INET_DIAG_INFO).copy(reinterpret_cast<char*>(&info), sizeof(info));
      state.peer = endpoint(family, found->id.idiag_dst, ntohs(found->id.idiag_dport));
      state.unsent = found->idiag_wqueue;
      // A full window backs off too, but its probes are answered. With no route, nothing is sent and only probes count.
      state.backoff = std::max(info.tcpi_retransmits, info.tcpi_probes);
      state.traffic = info.tcpi_bytes_received + info.tcpi_bytes_acked;
      state.segments = info.tcpi_segs_out;
      // A peer that is only short of CPU answers late, and then says that it had the segment already.
      state.retransmits = info.tcpi_total_retrans - std::min(info.tcpi_dsack_dups, info.tcpi_total_retrans);
      if (!state.connecting) state.last_received = Clock::now() - std::chrono::milliseconds(info.tcpi_last_data_recv);
    }
    table[found->idiag_inode] = {OpenKind::tcp, std::move(state)};
  });
}

// The calling thread is in the sockets' network namespace.
void add_interfaces(SocketTables::Table& table) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  const Owned<ifaddrs, freeifaddrs> list(first);
  std::map<std::string, const ifaddrs*> by_address;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr != nullptr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET)
      by_address[endpoint(family, &reinterpret_cast<sockaddr_in*>(each->ifa_addr)->sin_addr.s_addr, 0)] = each;
    if (family == AF_INET6)
      by_address[endpoint(family, reinterpret_cast<sockaddr_in6*>(each->ifa_addr)->sin6_addr.s6_addr32, 0)] = each;
  }
  for (auto& [inode, each] : table) {
    SocketState& state = each.state;
    const auto found = by_address.find(state.local.substr(0, state.local.rfind(':')) + ":0");
    // What a host sends to itself passes no link.
    if (found == by_address.end() || by_address.contains(state.peer.substr(0, state.peer.rfind(':')) + ":0")) continue;
    state.interface = valid_utf8(found->second->ifa_name);
    state.link_down = (found->second->ifa_flags & IFF_RUNNING) == 0;
  }
}

void add_unix_sockets(SocketTables::Table& table) {
  const unix_diag_req request{
      .sdiag_family = AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN};
  dump_sockets(request, [&](std::string_view reply) {
    const auto found = read_at<unix_diag_msg>(reply, 0);
    if (!found) return;
    const auto part = [&](unsigned type) { return attribute_of(reply, sizeof(*found), type); };
    std::string name(part(UNIX_DIAG_NAME));
    if (name.starts_with('\0')) name[0] = '@';
    const auto queues = read_at<unix_diag_rqlen>(part(UNIX_DIAG_RQLEN), 0).value_or(unix_diag_rqlen{});
    table[found->udiag_ino] = {OpenKind::unix_socket,
                               {.local = valid_utf8(name.substr(0, name.find('\0'))),
                                .peer_inode = read_at<std::uint32_t>(part(UNIX_DIAG_PEER), 0).value_or(0),
                                .listening = found->udiag_state == tcp_listening,
                                .unread = queues.udiag_rqueue}};
  });
  for (auto& [inode, each] : table) {
    const auto peer = each.state.peer_inode != 0 ? table.find(each.state.peer_inode) : table.end();
    if (peer != table.end()) each.state.peer = peer->second.state.local;
  }
}

}  // namespace

std::string endpoint(int family, const std::uint32_t* address, unsigned port) {
  const bool mapped = family == AF_INET6 && address[0] == 0 && address[1] == 0 && address[2] == htonl(0xffff);
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(mapped ? AF_INET : family, mapped ? address + 3 : address, text, sizeof(text));
  return family == AF_INET || mapped ? fmt::format("{}:{}", text, port) : fmt::format("[{}]:{}", text, port);
}

std::vector<ListedSocket> tcp_sockets_in_proc(const std::string& folder, int family) {
  std::vector<ListedSocket> sockets;
  const auto parse = [&](std::string_view text) {
    std::array<std::uint32_t, 4> address{};
    const std::size_t colon = std::min(text.find(':'), text.size());
    for (std::size_t i = 0; i < std::min(colon / 8, address.size()); i++)
      address[i] = parse_integer<std::uint32_t>(text.substr(i * 8, 8), 16).value_or(0);
    return endpoint(family, address.data(), parse_integer<unsigned>(text.substr(text.rfind(':') + 1), 16).value_or(0));
  };
  const std::string lines = read_file(folder + (family == AF_INET ? "net/tcp" : "net/tcp6")).value_or("");
  for (const std::string_view line : split(lines, '\n')) {
    std::istringstream fields{std::string(line)};
    std::string local, peer, ignored;
    unsigned state = 0, uid = 0;
    char colon = 0;
    std::uint64_t unsent = 0, unread = 0, inode = 0;
    fields >> ignored >> local >> peer >> std::hex >> state >> unsent >> colon >> unread >> ignored >> ignored >>
        std::dec >> uid >> ignored >> inode;
    if (!fields) continue;
    const bool listening = state == tcp_listening;
    sockets.push_back(
        {{parse(local), listening ? "" : parse(peer), 0, listening, state == tcp_connecting, unread, unsent},
         inode,
         uid});
  }
  return sockets;
}

const SocketTables::Table& SocketTables::of(const tg_task& task) {
  std::error_code unreadable;
  const std::string path = task_file(task, "ns/net");
  const std::string name = std::filesystem::read_symlink(path, unreadable);
  const std::scoped_lock lock(mutex_);
  const auto [entry, added] = tables_.try_emplace(name);
  if (!added) return entry->second;
  const bool inside = name == std::filesystem::read_symlink("/proc/thread-self/ns/net", unreadable) ||
                      setns(open_file(path, O_RDONLY).get(), CLONE_NEWNET) == 0;
  for (const std::uint8_t family : {AF_INET, AF_INET6}) {
    if (inside && add_tcp_sockets(family, entry->second)) continue;
    for (ListedSocket& each : tcp_sockets_in_proc(task_file(task, ""), family))
      entry->second[each.inode] = {OpenKind::tcp, std::move(each.state)};
  }
  if (inside) add_interfaces(entry->second);
  if (inside) add_unix_sockets(entry->second);
  return entry->second;
}

}  // namespace tracegpu
