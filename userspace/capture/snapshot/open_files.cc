#include "capture/snapshot/open_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/text.h"
#include "capture/proc_files.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_open_files = 4096;

std::string link_of(const std::string& folder, int number) {
  std::error_code closed;
  return valid_utf8(std::filesystem::read_symlink(fmt::format("{}fd/{}", folder, number), closed).native());
}

// `folder` is the process's or the thread's in /proc, with its slash.
OpenFile describe_open_file(const std::string& folder, int number, const std::string& name) {
  OpenFile file{.number = number, .name = name};
  const std::string link = fmt::format("{}fd/{}", folder, number);
  struct stat of_link {};
  lstat(link.c_str(), &of_link);
  file.readable = (of_link.st_mode & S_IRUSR) != 0;
  file.writable = (of_link.st_mode & S_IWUSR) != 0;
  // This asks only for what the kernel has cached, so a server that does not answer is not asked.
  struct statx status {};
  statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status);
  file.inode = status.stx_ino;
  if (S_ISFIFO(status.stx_mode)) file.kind = OpenKind::pipe;
  if (S_ISSOCK(status.stx_mode)) file.kind = OpenKind::other_socket;
  if (starts_with_any(name, {"/dev/pts/", "/dev/tty", "/dev/console"})) file.kind = OpenKind::terminal;
  const bool is_pidfd = name.find("pidfd") != std::string::npos && !name.starts_with('/');
  if (!is_pidfd && (!name.starts_with('/') || (!S_ISREG(status.stx_mode) && !S_ISDIR(status.stx_mode)))) return file;

  file.kind = is_pidfd ? OpenKind::process : OpenKind::file;
  const std::string info = read_file(fmt::format("{}fdinfo/{}", folder, number)).value_or("");
  file.process = Pid{parse_integer<int>(status_field(info, "Pid:")).value_or(0)};
  // "1: FLOCK  ADVISORY  WRITE 4312 08:01:77 0 EOF". /proc/locks names only the taker, but this is in every holder.
  std::istringstream lock(status_field(info, "lock:"));
  std::string word;
  int taker = 0;
  if (lock >> word >> word >> word >> word >> taker) file.locked_by = Pid{std::max(taker, 0)};
  return file;
}

}  // namespace

std::vector<int> numbers_in(const std::string& folder, std::size_t most) {
  std::vector<int> numbers;
  std::error_code gone;
  for (std::filesystem::directory_iterator next(folder, gone), end; !gone && next != end && numbers.size() < most;
       next.increment(gone)) {
    if (const auto number = parse_integer<int>(next->path().filename().native())) numbers.push_back(*number);
  }
  return numbers;
}

OpenFile read_open_file(const tg_task& task, int number, SocketTables& sockets) {
  const std::string folder = task_file(task, "");
  const std::string name = link_of(folder, number);
  if (name.empty()) return {};
  OpenFile file = describe_open_file(folder, number, name);
  if (file.kind != OpenKind::other_socket) return file;
  const SocketTables::Table& table = sockets.of(task);
  if (const auto known = table.find(file.inode); known != table.end()) {
    file.kind = known->second.kind;
    file.socket = known->second.state;
  }
  return file;
}

std::vector<std::string> stat_fields(const std::string& path, std::string* name) {
  const std::string stat = read_file(path).value_or("");
  const std::size_t open = stat.find('(');
  const std::size_t close = stat.rfind(") ");
  if (close == std::string::npos || open > close) return {};
  if (name != nullptr) *name = valid_utf8(stat.substr(open + 1, close - open - 1));
  const auto fields = split(std::string_view(stat).substr(close + 2, stat.size() - close - 3), ' ');
  return {fields.begin(), fields.end()};
}

std::vector<OpenFile> read_open_files(const tg_task& task, const std::vector<ThreadLook>& threads,
                                      SocketTables& sockets, std::atomic<std::uint64_t>& reads) {
  const std::string folder = task_file(task, "");
  std::set<int> awaited;
  for (const ThreadLook& thread : threads) {
    for (const AwaitedDescriptor& each : thread.wait.descriptors) awaited.insert(each.number);
  }
  std::set<int> numbers = awaited;
  for (const int number : numbers_in(folder + "fd", most_open_files)) numbers.insert(number);
  std::vector<OpenFile> files;
  for (const int number : numbers) {
    reads++;
    OpenFile file = read_open_file(task, number, sockets);
    if (file.name.empty()) continue;
    if (awaited.contains(number) || file.kind == OpenKind::pipe || file.socket || file.locked_by ||
        is_known_as(Role::lock_file, file.name))
      files.push_back(std::move(file));
  }
  return files;
}

std::multimap<WantedEnd, OutsideHolder> find_outside_holders(const std::set<WantedEnd>& wanted,
                                                             const std::set<Pid>& job,
                                                             std::atomic<std::uint64_t>& reads) {
  constexpr std::size_t start_time_field = 19;
  constexpr std::size_t most_holders = 8;
  std::multimap<WantedEnd, OutsideHolder> holders;
  for (const int pid : numbers_in("/proc", 64 << 10)) {
    const std::string folder = fmt::format("/proc/{}/", pid);
    struct stat owner {};
    reads++;
    if (job.contains(Pid{pid}) || pid == getpid() || stat(folder.c_str(), &owner) != 0 ||
        std::ranges::count(wanted, owner.st_uid, &WantedEnd::uid) == 0)
      continue;
    for (const int number : numbers_in(folder + "fd", most_open_files)) {
      const WantedEnd end{owner.st_uid, link_of(folder, number)};
      if (!wanted.contains(end) || holders.count(end) >= most_holders) continue;
      OutsideHolder holder{.pid = Pid{pid}, .file = describe_open_file(folder, number, end.name)};
      const auto fields = stat_fields(folder + "stat", &holder.name);
      if (fields.size() <= start_time_field) break;
      const std::int64_t ticks = parse_integer<std::int64_t>(fields[start_time_field]).value_or(0);
      holder.started = Time{std::chrono::milliseconds(ticks * 1000 / sysconf(_SC_CLK_TCK))};
      holders.emplace(end, std::move(holder));
    }
  }
  return holders;
}

}  // namespace tracegpu
