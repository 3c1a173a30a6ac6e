// Descriptors that pass from one process to another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"

namespace tracegpu {

// Joins the two ends of a transfer, which are separate events and may come in either order.
enum class TransferId : std::uint64_t {};

struct PassedFile {
  std::string kind;  // "memfd", "shm", "nvidia", "eventfd", "pipe", "socket", ...
  std::string name;
  std::uint64_t inode = 0;
  std::optional<int> number;  // at this end; none if it did not arrive
};

struct TransferEnd {
  TransferId id{};
  std::string channel;  // "stream", "datagram", "seqpacket" or "pidfd_getfd"
  std::uint64_t socket_inode = 0;
  Pid peer{};  // SO_PEERCRED: who made the other end, which need not be who used it
  std::vector<PassedFile> files;
};

struct DescriptorsSent {
  TransferEnd end;
  std::string error;  // why nothing was sent
};

enum class Drop {
  none,
  limit,
  buffer_too_small,
  no_buffer,
  socket_closed,
  unexplained,
};

struct DescriptorsReceived {
  TransferEnd end;
  Drop drop = Drop::none;
  bool peeked = false;  // the message stays in the queue, and its descriptors are installed again with each read
};

struct KindCount {
  std::string kind;
  std::uint32_t count = 0;
};

struct DescriptorTable {
  std::uint32_t limit = 0;
  std::uint32_t open = 0;        // below the limit
  std::vector<KindCount> kinds;  // commonest first; empty if the table was under half full
};

template <class Half>
struct Witnessed {
  Time time;
  Pid pid{};
  Tid tid{};
  Half what;
};

// One message. An end is missing if it was outside the trace, was lost, or has yet to happen.
struct Transfer {
  std::optional<Witnessed<DescriptorsSent>> send;
  std::optional<Witnessed<DescriptorsReceived>> receipt;
  std::vector<Witnessed<DescriptorsReceived>> peeks;

  Time time() const;
  // The best description: the receiver's, which is of the files themselves.
  const TransferEnd& described() const;
  std::size_t offered() const { return described().files.size(); }
  std::optional<std::size_t> arrived() const;
  bool failed() const { return send && !send->what.error.empty(); }
};

std::size_t count_arrived(const TransferEnd& end);
// "limit", "buffer-too-small", ...
std::string_view drop_name(Drop drop);
// "memfd:a, memfd:b and 2 more"
std::string describe(const std::vector<PassedFile>& files);
// "128 of 128 descriptors open: 120 shm, 5 socket, 3 pipe"
std::string describe(const DescriptorTable& table);

}  // namespace tracegpu
