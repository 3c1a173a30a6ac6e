// Takes hold of the files that processes run code from, while they can still be reached.
#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>

#include "capture/code/file_inspector.h"
#include "timeline/process.h"
#include "timeline/raw_stack.h"

namespace tracegpu {

// A process's view of the filesystem, where it is not ours. Holding the namespace keeps its mounts in place.
struct FileView {
  Fd mount_namespace;
  Fd root;
  std::uint32_t namespace_id = 0;
  std::shared_ptr<const FileReader> reader;  // if it is in a user namespace too
};

// A file, and the hold that keeps it open.
struct HeldFile {
  std::shared_ptr<CodeFile> file;
  std::shared_ptr<Fd> hold;
};

// From what the kernel has cached, so that it waits on no filesystem.
std::optional<struct statx> status_of(int fd, const char* path = "");
FileStamp stamp_of(const struct statx& status);

// None if the file is as it was when it was mapped, or is not held.
std::optional<CodeChanged> change_to(const CodeFile& file);

class CodeFiles {
 public:
  explicit CodeFiles(FileInspector& inspector);

  // Null if the process sees what we see. If it has gone, another process's view of the same namespace serves.
  std::shared_ptr<const FileView> view_of(Pid pid, std::uint32_t mount_namespace);

  struct Request {
    Tid tid{};
    const Mapping& mapping;
    std::uint64_t device = 0;
    Time mapped;  // for a mapping older than the trace, when its process started
    const FileView* view = nullptr;
  };
  HeldFile open(const Request& request);
  // Holds a file that is not held while it is mapped, if it can still be found. `range` is where `tid` has it.
  std::shared_ptr<Fd> reopen(CodeFile& file, Tid tid, Range range, const FileView* view);

 private:
  using Version = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t, std::int64_t>;  // device, inode, size, ctime

  std::optional<std::string> build_id_of(const Fd& file, std::uint64_t device);
  void read_as_the_job(CodeFile& file, const Request& request);

  FileInspector& inspector_;
  std::uint32_t own_namespace_ = 0;
  std::map<std::uint32_t, std::weak_ptr<const FileView>> views_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<CodeFile>> by_inode_;
  std::map<Version, std::string> build_ids_;
  std::size_t prune_at_ = 1024;
};

}  // namespace tracegpu
