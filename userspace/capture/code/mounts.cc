#include "capture/code/mounts.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cerrno>

namespace tracegpu {
namespace {

// With nothing asked for, even another user's FUSE mount answers, and no filesystem is waited on.
struct statx whereabouts(int fd, const char* path) {
  struct statx status {};
  statx(fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status);
  return status;
}

bool is_on_root_mount(const Fd& place) {
  return whereabouts(place.get(), "").stx_mnt_id == whereabouts(AT_FDCWD, "/").stx_mnt_id;
}

Fd copy_of_mount(const Fd& place) {
  return Fd(
      static_cast<int>(syscall(SYS_open_tree, place.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH)));
}

// The kernel copies a mount only for a process that is in its namespace.
Fd copy_of_mount_in(const std::string& mount_namespace, const Fd& place) {
  const Fd theirs = open_file(mount_namespace, O_RDONLY), ours = open_file("/proc/self/ns/mnt", O_RDONLY);
  const Fd root = open_file("/", O_PATH), folder = open_file(".", O_PATH);
  if (!ours || !root || !folder || setns(theirs.get(), CLONE_NEWNS) != 0) return {};
  Fd copy = is_on_root_mount(place) ? Fd() : copy_of_mount(place);
  // To go on among the job's mounts would let it choose what our paths mean.
  if (setns(ours.get(), CLONE_NEWNS) != 0 || fchdir(root.get()) != 0 || chroot(".") != 0 || fchdir(folder.get()) != 0)
    _exit(1);
  return copy;
}

}  // namespace

bool is_root_filesystem(std::uint64_t device) {
  const auto device_of = [](const char* path) {
    const struct statx status = whereabouts(AT_FDCWD, path);
    return makedev(status.stx_dev_major, status.stx_dev_minor);
  };
  static const std::uint64_t ours = device_of("/"), hosts = device_of("/proc/1/root");
  return device != 0 && (device == ours || device == hosts);
}

Fd off_its_mount(Fd place, const std::string& mount_namespace) {
  if (!place || is_on_root_mount(place)) return place;
  Fd copy = copy_of_mount(place);
  if (!copy && errno == EINVAL) copy = copy_of_mount_in(mount_namespace, place);
  if (!copy) return place;
  place.reset();
  // Closing the copy's own descriptor waits for every CPU, which the collector must not. The mount outlives that.
  return open_file(fmt::format("/proc/self/fd/{}", copy.get()), O_PATH);
}

}  // namespace tracegpu
