#include "capture/code/code_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "base/elf_head.h"
#include "base/text.h"
#include "capture/code/mounts.h"

namespace tracegpu {
namespace {

std::int64_t nanoseconds(const statx_timestamp& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

std::int64_t wall_clock_ns(Time time) {
  return (std::chrono::system_clock::now() - (Clock::now() - time)).time_since_epoch().count();
}

// Where the filesystem does not say, a file that was written to counts as a new one.
std::int64_t birth_of(const struct statx& status) {
  return nanoseconds((status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : status.stx_mtime);
}

bool is_hidden_from_root(const struct statx& status) { return status.stx_mask == 0; }

bool is_the_mapped_file(FileInspector& inspector, const Fd& file, const CodeFiles::Request& request, bool by_path) {
  const auto status = file ? status_of(file.get()) : std::nullopt;
  if (!status) return false;
  const bool same_device = makedev(status->stx_dev_major, status->stx_dev_minor) == request.device;
  if (is_hidden_from_root(*status))
    return !by_path &&
           (same_device || inspector.filesystem_of(file.get(), request.device).type == OVERLAYFS_SUPER_MAGIC);
  // With xino, overlayfs puts the number of a file's layer in the top bits of the inode number that stat gives.
  constexpr int layer_bits = 16;
  if ((status->stx_ino ^ request.mapping.inode) << layer_bits != 0) return false;
  if (same_device && status->stx_ino == request.mapping.inode) return true;
  // A job can give a file of its own the path and the inode number of one that it may not read.
  if (by_path && (status->stx_mode & S_IROTH) == 0) return false;
  // These two give stat another device than the one in the mapping.
  const std::int64_t type = inspector.filesystem_of(file.get(), request.device).type;
  return type == OVERLAYFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

struct Located {
  Fd file;
  bool through_process = false;
  std::string why_missing;
};

Located locate(FileInspector& inspector, const CodeFiles::Request& request) {
  const Range range = request.mapping.range;
  Fd file = inspector.find_mapped(request.tid, range.start, range.end, request.device);
  if (!file && errno == ETIMEDOUT) return {.why_missing = inspection_failure()};
  if (is_the_mapped_file(inspector, file, request, false)) return {std::move(file), true, {}};
  // That is the kernel's name for shared anonymous memory.
  if (request.mapping.path == "/dev/zero (deleted)") return {.why_missing = "it is generated code in shared memory"};
  static const FileView ours;
  std::vector views{&ours};
  if (request.view != nullptr) views.insert(views.begin(), request.view);
  std::string why = "it was deleted, or its mount went, before it could be opened";
  for (const FileView* view : views) {
    file = inspector.find_in(view->root.get(), view->mount_namespace.get(), request.mapping.path, request.device);
    if (!file && errno == ETIMEDOUT) return {.why_missing = inspection_failure()};
    if (view == views[0] && (file || errno == ENODEV)) why = "another file has taken its place";
    if (is_the_mapped_file(inspector, file, request, true)) return {std::move(file), false, {}};
  }
  return {.why_missing = why};
}

bool is_as_mapped(const struct statx& status, const CodeFiles::Request& request, bool through_process) {
  const std::int64_t mapped = wall_clock_ns(request.mapped);
  if (nanoseconds(status.stx_ctime) <= mapped) return true;
  // By path, this may be a new file that was given the old one's inode.
  if (!through_process) return false;
  const bool made_by_the_job = request.mapping.older_than_trace && (status.stx_mask & STATX_BTIME) != 0 &&
                               nanoseconds(status.stx_btime) >= mapped;
  return nanoseconds(status.stx_mtime) <= mapped || made_by_the_job;
}

// To hold a file keeps its filesystem alive, and an unmount then returns without writing it out. Whoever goes on to
// copy or detach the disk would get it half written.
bool may_hold(const FileInspector::Filesystem& filesystem, std::uint64_t device) {
  return filesystem.is_read_only || (major(device) == 0 && filesystem.type != BTRFS_SUPER_MAGIC);
}

std::string build_id_in(int fd) { return read_elf_head(fd).build_id; }

}  // namespace

std::optional<struct statx> status_of(int fd, const char* path) {
  struct statx status {};
  const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
  if (statx(fd, path, flags, STATX_BASIC_STATS | STATX_BTIME, &status) == 0) return status;
  // To one whom it does not serve, FUSE gives the device alone, and only if nothing is asked for.
  if (errno != EACCES || *path != 0 || statx(fd, path, flags, 0, &status) != 0) return std::nullopt;
  return {{.stx_dev_major = status.stx_dev_major, .stx_dev_minor = status.stx_dev_minor}};
}

FileStamp stamp_of(const struct statx& status) {
  return {nanoseconds(status.stx_mtime), static_cast<std::int64_t>(status.stx_size)};
}

std::optional<CodeChanged> change_to(const CodeFile& file) {
  const auto held = file.descriptor();
  const auto status = held ? status_of(held->get()) : std::nullopt;
  if (!status) return std::nullopt;
  const FileStamp now = stamp_of(*status);
  if (now == file.stamp && (file.as_mapped || now.modified_ns <= file.mapped_ns)) return std::nullopt;
  const Time modified = Clock::now() - Duration{wall_clock_ns(Clock::now()) - now.modified_ns};
  return CodeChanged{valid_utf8(file.path), modified, static_cast<std::uint64_t>(std::max(now.size, file.stamp.size))};
}

CodeFiles::CodeFiles(FileInspector& inspector) : inspector_(inspector) {
  if (const auto status = status_of(AT_FDCWD, "/proc/self/ns/mnt")) own_namespace_ = status->stx_ino;
}

std::shared_ptr<const FileView> CodeFiles::view_of(Pid pid, std::uint32_t mount_namespace) {
  FileView view{.namespace_id = mount_namespace};
  // Only chroot puts a process's root anywhere but at that of its namespace, and on a mount that could be unmounted.
  const std::string root = fmt::format("/proc/{}/root", pid);
  const auto theirs = status_of(AT_FDCWD, root.c_str()), ours = status_of(AT_FDCWD, "/");
  if (mount_namespace == own_namespace_) {
    if (!theirs || !ours || (theirs->stx_ino == ours->stx_ino && theirs->stx_dev_minor == ours->stx_dev_minor))
      return nullptr;
    view.root = inspector_.find_root(pid);
    return std::make_shared<const FileView>(std::move(view));
  }
  std::error_code gone;
  view.root = std::filesystem::read_symlink(root, gone) == "/" ? open_file(root, O_PATH) : inspector_.find_root(pid);
  if (is_in_other_user_namespace(leader_of(pid))) view.reader = file_reader_of(leader_of(pid));
  view.mount_namespace = open_file(fmt::format("/proc/{}/ns/mnt", pid), O_RDONLY);
  const auto status = status_of(view.mount_namespace.get());
  std::erase_if(views_, [](const auto& entry) { return entry.second.expired(); });
  if (!view.root || !status || status->stx_ino != mount_namespace) return views_[mount_namespace].lock();
  auto held = std::make_shared<const FileView>(std::move(view));
  // The first process in a namespace usually outlives the rest.
  views_.try_emplace(mount_namespace, held);
  return held;
}

// A short program is let go at each exit and met again at the next exec, and each question costs four context switches.
std::optional<std::string> CodeFiles::build_id_of(const Fd& file, std::uint64_t device) {
  const auto version = [&]() -> std::optional<Version> {
    const auto status = status_of(file.get());
    if (!status || is_hidden_from_root(*status)) return std::nullopt;
    return Version{device, status->stx_ino, status->stx_size, nanoseconds(status->stx_ctime)};
  };
  const auto before = version();
  if (const auto known = before ? build_ids_.find(*before) : build_ids_.end(); known != build_ids_.end())
    return known->second;
  const auto id = inspector_.parse(build_id_in, file.get(), device);
  if (build_ids_.size() >= 4096) build_ids_.clear();
  // A change within one tick of the filesystem's clock leaves the time as it was.
  const bool settled = before && wall_clock_ns(Clock::now() - std::chrono::seconds(2)) > std::get<3>(*before);
  if (id && settled && version() == before) build_ids_[*before] = valid_utf8(*id);
  return id ? std::optional(valid_utf8(*id)) : std::nullopt;
}

void CodeFiles::read_as_the_job(CodeFile& file, const Request& request) {
  // A short program may have gone by now. Its user is then taken to be the one who entered its namespace.
  file.reader = file_reader_of(request.tid);
  if (!file.reader && request.view != nullptr) file.reader = request.view->reader;
  if (file.reader) inspector_.read_as(request.device, file.reader);
}

HeldFile CodeFiles::open(const Request& request) {
  if (by_inode_.size() >= prune_at_) {
    std::erase_if(by_inode_, [](const auto& entry) { return entry.second.expired(); });
    prune_at_ = 2 * by_inode_.size() + 1024;
  }
  // While a file is held, its inode cannot be given to another.
  std::weak_ptr<CodeFile>& cached = by_inode_[{request.device, request.mapping.inode}];
  if (const auto known = cached.lock()) {
    const auto hold = known->descriptor();
    const auto status = hold ? status_of(hold->get()) : std::nullopt;
    // The unwinder becomes a file's reader, and must not become one user with the stacks of another.
    const auto reader = known->reader ? file_reader_of(request.tid) : nullptr;
    const bool same_user = !known->reader || (reader && reader->uid == known->reader->uid);
    if (status && same_user && stamp_of(*status) == known->stamp && is_as_mapped(*status, request, true))
      return {known, hold};
  }

  HeldFile held{std::make_shared<CodeFile>(), nullptr};
  held.file->path = request.mapping.path;
  held.file->device = request.device;
  Located located = locate(inspector_, request);
  held.file->why_missing = located.why_missing;
  if (!located.file) return held;
  if (!is_root_filesystem(request.device)) {
    const FileInspector::Filesystem filesystem = inspector_.filesystem_of(located.file.get(), request.device);
    const bool may_be_image = filesystem.type == FUSE_SUPER_MAGIC || filesystem.type == OVERLAYFS_SUPER_MAGIC;
    if (may_be_image && request.view != nullptr && request.view->reader) read_as_the_job(*held.file, request);
    held.file->is_held_while_mapped = may_hold(filesystem, request.device);
  }
  // A file that cannot be read now is held all the same: the unwinder will try again.
  std::optional<std::string> build_id = build_id_of(located.file, request.device);
  if (!build_id && errno == EACCES && !held.file->reader) {
    read_as_the_job(*held.file, request);
    build_id = build_id_of(located.file, request.device);
  }
  // It may have been read as the user who last needed that on this filesystem, which shows that root cannot.
  if (!held.file->reader && inspector_.reader_for(request.device)) read_as_the_job(*held.file, request);
  held.file->build_id = build_id.value_or("");
  const auto status = status_of(located.file.get());
  if (!status) return held;
  held.file->stamp = stamp_of(*status);
  held.file->born_ns = birth_of(*status);
  held.file->mapped_ns = wall_clock_ns(request.mapped);
  held.file->as_mapped = is_as_mapped(*status, request, located.through_process);
  if (located.through_process || held.file->as_mapped)
    held.file->identity = {makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_ino};
  held.hold = std::make_shared<Fd>(std::move(located.file));
  held.file->set_descriptor(held.hold);
  if (held.file->as_mapped) cached = held.file;
  return held;
}

std::shared_ptr<Fd> CodeFiles::reopen(CodeFile& file, Tid tid, Range range, const FileView* view) {
  if (auto held = file.descriptor(); held || file.is_held_while_mapped) return held;
  const Mapping mapping{.range = range, .path = file.path, .inode = file.identity.second};
  Located located = locate(inspector_, {tid, mapping, file.device, {}, view});
  const auto status = status_of(located.file.get());
  // By path, this may be a new file that was given the old one's inode.
  if (!status || (!located.through_process && birth_of(*status) != file.born_ns)) return nullptr;
  auto held = std::make_shared<Fd>(std::move(located.file));
  file.set_descriptor(held);
  return held;
}

}  // namespace tracegpu
