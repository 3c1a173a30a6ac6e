// The descriptors of a living process, and who outside its job holds the other end of those that it waits on.
#pragma once

#include <atomic>
#include <set>

#include "capture/snapshot/sockets.h"

namespace tracegpu {

// It has no name if it has been closed.
OpenFile read_open_file(const tg_task& task, int number, SocketTables& sockets);
// Those that its threads wait on, and all its pipes, sockets and locked files. `reads` is counted up as it goes.
std::vector<OpenFile> read_open_files(const tg_task& task, const std::vector<ThreadLook>& threads,
                                      SocketTables& sockets, std::atomic<std::uint64_t>& reads);

// What a holder of the other end has open: a pipe, a Unix socket or a locked file, by its inode.
struct WantedEnd {
  std::uint32_t uid = 0;
  std::string name;                                    // as /proc gives it
  auto operator<=>(const WantedEnd&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Searches the processes that are not in `job`, and only those of the same user.
std::multimap<WantedEnd, OutsideHolder> find_outside_holders(const std::set<WantedEnd>& wanted,
                                                             const std::set<Pid>& job,
                                                             std::atomic<std::uint64_t>& reads);

// The entries of a folder of /proc whose names are numbers.
std::vector<int> numbers_in(const std::string& folder, std::size_t most);
// The fields of /proc/PID/stat from the state on, which is the third. Empty if the process has gone.
std::vector<std::string> stat_fields(const std::string& path, std::string* name = nullptr);

}  // namespace tracegpu
