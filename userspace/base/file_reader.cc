#include "base/file_reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <sstream>

#include "base/confinement.h"

namespace tracegpu {
namespace {

std::vector<unsigned> ids_after(const std::string& status, std::string_view label) {
  const std::size_t at = status.find(label);
  if (at == std::string::npos) return {};
  const std::size_t start = at + label.size();
  std::istringstream line(status.substr(start, status.find('\n', start) - start));
  std::vector<unsigned> ids;
  for (unsigned id = 0; line >> id;) ids.push_back(id);
  return ids;
}

std::string user_namespace_of(Tid tid) { return fmt::format("/proc/{}/ns/user", tid); }

}  // namespace

bool is_in_other_user_namespace(Tid tid) {
  struct stat ours {
  }, theirs{};
  return stat(user_namespace_of(tid).c_str(), &theirs) == 0 && stat("/proc/self/ns/user", &ours) == 0 &&
         ours.st_ino != theirs.st_ino;
}

std::shared_ptr<const FileReader> file_reader_of(Tid tid) {
  const std::string status = read_file(fmt::format("/proc/{}/status", tid)).value_or("");
  const auto uids = ids_after(status, "\nUid:"), gids = ids_after(status, "\nGid:");
  if (uids.empty() || gids.empty()) return nullptr;
  FileReader reader{uids.back(), gids.back(), ids_after(status, "\nGroups:")};
  if (is_in_other_user_namespace(tid))
    reader.user_namespace = std::make_shared<Fd>(open_file(user_namespace_of(tid), O_RDONLY));
  return std::make_shared<const FileReader>(std::move(reader));
}

std::optional<uid_t> accountable_user(Pid pid) {
  const auto uids = ids_after(read_file(fmt::format("/proc/{}/status", pid)).value_or(""), "\nUid:");
  if (uids.empty()) return std::nullopt;
  uid_t user = uids.front();
  // Our own namespace has no parent that we may see.
  Fd inner = open_file(user_namespace_of(leader_of(pid)), O_RDONLY);
  while (Fd outer{ioctl(inner.get(), NS_GET_PARENT)}) {
    ioctl(inner.get(), NS_GET_OWNER_UID, &user);
    inner = std::move(outer);
  }
  return user;
}

bool become(const FileReader& reader) {
  if (!become(reader.uid, reader.gid, reader.groups) || prctl(PR_SET_DUMPABLE, 0) != 0) return false;
  // The user who made a namespace may enter it. Without that, a mount for this one user still answers.
  if (reader.user_namespace) setns(reader.user_namespace->get(), CLONE_NEWUSER);
  return true;
}

}  // namespace tracegpu
