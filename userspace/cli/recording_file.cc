#include "cli/recording_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <random>

#include "base/error.h"

namespace tracegpu {
namespace {

[[noreturn]] void refuse(const std::string& path, const std::string& why) {
  throw Error(ExitStatus::cannot_trace, fmt::format("cannot write {}: {}", path, why));
}

std::string beside(const std::string& path, const std::string& name) {
  return path.substr(0, path.rfind('/') + 1) + name;
}

std::string hidden_beside(const std::string& path, const std::string& suffix) {
  return beside(path, ".trace-gpu-" + suffix);
}

}  // namespace

void RecordingFile::adopt(const User& user) {
  // This fails on filesystems with no owners to change, where the file is as good as it can be.
  if (user.through_sudo) std::ignore = fchown(file_.get(), user.uid, user.gid);
  fchmod(file_.get(), 0600);
  kept_.reset(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
}

std::string RecordingFile::sure_path() const { return kept_ ? fmt::format("/proc/self/fd/{}", kept_.get()) : ""; }

RecordingFile RecordingFile::replacing(const std::string& path, const User& user, Interim interim) {
  RecordingFile created;
  created.path_ = path;
  struct stat status {};
  const bool exists = lstat(path.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) refuse(path, reason());
  if (exists && S_ISLNK(status.st_mode)) refuse(path, "it is a symbolic link; name the file itself");
  if (exists && S_ISBLK(status.st_mode)) refuse(path, "it is a block device");
  if (exists && !S_ISREG(status.st_mode)) {
    // A FIFO with no reader is refused rather than waited for.
    created.file_ = open_file(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (!created.file_) refuse(path, reason());
    if (fstat(created.file_.get(), &status) != 0 || S_ISREG(status.st_mode))
      refuse(path, "it changed while it was opened");
    if (status.st_uid != 0 && status.st_uid != user.uid) refuse(path, "it belongs to another user");
    fcntl(created.file_.get(), F_SETFL, 0);
    return created;
  }
  // NFS, for one, has no nameless files. They get their name through /proc.
  if (interim == Interim::nameless && access("/proc/self/fd", X_OK) == 0)
    created.file_.reset(open(beside(path, ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  created.nameless_ = static_cast<bool>(created.file_);
  if (!created.nameless_) {
    std::string temporary = hidden_beside(path, "XXXXXX");
    created.file_.reset(mkostemp(temporary.data(), O_CLOEXEC));
    if (!created.file_) refuse(path, reason());
    created.temporary_ = temporary;
  }
  created.adopt(user);
  return created;
}

RecordingFile RecordingFile::named_after(const std::string& stem, const User& user) {
  std::string safe;
  for (const char c : stem)
    safe += std::isalnum(static_cast<unsigned char>(c)) != 0 || (!safe.empty() && (c == '-' || c == '.')) ? c : '_';
  RecordingFile created;
  int first_error = 0;
  for (const char* folder : {"", "/tmp/"}) {
    for (int copy = 1; copy < 1000; copy++) {
      created.path_ = fmt::format("{}{}{}.tgpu", folder, safe, copy == 1 ? "" : fmt::format("-{}", copy));
      created.file_.reset(open(created.path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      if (created.file_) {
        created.adopt(user);
        return created;
      }
      if (errno != EEXIST) break;
    }
    if (first_error == 0) first_error = errno;
  }
  refuse(safe + ".tgpu", reason(first_error));
}

RecordingFile::RecordingFile(RecordingFile&& other) noexcept
    : path_(std::move(other.path_)),
      temporary_(std::exchange(other.temporary_, {})),
      nameless_(other.nameless_),
      file_(std::move(other.file_)),
      kept_(std::move(other.kept_)) {}

RecordingFile::~RecordingFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void RecordingFile::commit() {
  if (std::exchange(nameless_, false)) {
    // A link cannot replace a file.
    const std::string name = hidden_beside(path_, fmt::format("{:x}", std::random_device()()));
    if (linkat(AT_FDCWD, sure_path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      temporary_ = name;
    } else {
      path_.clear();
    }
  }
  // The job is running by now, so a failure here must not end the trace: the file keeps the name that it has.
  if (!temporary_.empty() && rename(temporary_.c_str(), path_.c_str()) != 0) path_ = temporary_;
  temporary_.clear();
}

}  // namespace tracegpu
