// All that the collector does to a job's files, done for it by two children. The first has our privileges, and only
// finds and opens. Its own child has none, and parses. The collector gets O_PATH descriptors, never an open file:
// closing one waits on its filesystem too.
#pragma once

#include <map>
#include <memory>

#include "base/file_reader.h"
#include "capture/code/patience.h"

namespace tracegpu {

// One thread owns it. A call waits two seconds at most. `device` names the filesystem that it may wait on, which
// `Patience` may have given up on. A call that fails sets errno, to ETIMEDOUT in those cases.
class FileInspector {
 public:
  // Runs in the child with no privileges, on a descriptor that is open for reading.
  using Parser = std::string (*)(int fd);

  FileInspector();

  // The time that the next calls take is charged to this user.
  void work_for(std::uint32_t user) { user_ = user; }

  // Each gives the place of a regular file. None opens a device or waits for a FIFO, and none makes a mount busy.
  Fd find(const std::string& path, std::uint64_t device);
  Fd find_mapped(Tid tid, Address start, Address end, std::uint64_t device);
  // Follows no symbolic link. `root` stands for "/", and is in `mount_namespace`. Each is -1 for our own.
  Fd find_in(int root, int mount_namespace, const std::string& path, std::uint64_t device);
  // The place of a process's root.
  Fd find_root(Pid pid);

  struct Filesystem {
    std::int64_t type = 0;  // as statfs gives it
    bool is_read_only = false;
  };
  Filesystem filesystem_of(int place, std::uint64_t device);
  // From now on, and for as long as `reader` lives, the files of this filesystem are parsed as that user first.
  void read_as(std::uint64_t device, const std::shared_ptr<const FileReader>& reader);
  std::shared_ptr<const FileReader> reader_for(std::uint64_t device) const;
  // The result is as untrusted as the file. The parser finds the file's position at `offset`.
  std::optional<std::string> parse(Parser parser, int place, std::uint64_t device, std::uint64_t offset = 0);

 private:
  Fd find(const std::string& mount_namespace, std::uint64_t resolve, int root, const std::string& path,
          std::uint64_t device, bool by_path);
  std::optional<Message> ask(const std::string& request, int file, std::uint64_t device, bool by_path = false);

  std::unique_ptr<WorkerProcess> opener_;
  Patience patience_;
  std::uint32_t user_ = 0;
  std::map<std::uint64_t, std::weak_ptr<const FileReader>> readers_;
};

// "its filesystem did not answer", or strerror's words.
std::string inspection_failure();

}  // namespace tracegpu
