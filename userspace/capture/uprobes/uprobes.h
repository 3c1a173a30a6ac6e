// The files that have probes on them: interpreters, libcuda, libcudart and NCCL.
#pragma once

#include <map>

#include "capture/code/code_files.h"
#include "capture/kernel/kernel_programs.h"
#include "capture/uprobes/links.h"
#include "capture/uprobes/sites.h"

namespace tracegpu {

class Uprobes;

// One file's content, whichever mount it is reached through.
struct FileVersion {
  std::uint32_t inode = 0;  // each overlay mount gives one file another device, and other high bits here
  FileStamp stamp;

  static FileVersion of(const struct statx& status);
  auto operator<=>(const FileVersion&) const = default;  // NOLINT(modernize-use-nullptr)
};

// While this lives, the kernel programs know its sites. Without it, probes on them do nothing.
class ProbedFile {
 public:
  using Links = UprobeLinker::Links;
  using Filter = std::function<bool(const ProbeSite&)>;

  // `place` may be an O_PATH descriptor. Throws an Error.
  ProbedFile(Uprobes& uprobes, int place, ProbeSites sites);
  ~ProbedFile();
  ProbedFile(const ProbedFile&) = delete;
  ProbedFile& operator=(const ProbedFile&) = delete;

  // Runs `program` at each site that is `wanted`, in one process or, with pid 0, in all. Throws an Error.
  Links attach(int program, const Filter& wanted = {}, Pid pid = {}) const;
  // Has the kernel put back the breakpoints that have been taken out of a process, where a probe still needs them.
  void renew_in(Pid pid) const;

  const ProbeSites& sites() const { return sites_; }
  const FileVersion& version() const { return version_; }

 private:
  friend class Uprobes;

  void forget_sites() const;

  Uprobes& uprobes_;
  const Fd file_;
  const ProbeSites sites_;
  FileVersion version_;
  std::uint16_t serial_ = 0;
};

// The collector's thread owns it, and it must outlive every ProbedFile.
class Uprobes {
 public:
  explicit Uprobes(const KernelPrograms& programs) : programs_(programs), linker_(programs.uses_uprobe_multi()) {}

  bool is_multi() const { return linker_.is_multi(); }
  const std::map<std::uint16_t, const ProbedFile*>& files() const { return files_; }

  // Holds `owner`, which holds `file`, for this long from now, in case another process will need it. That is done only
  // where it costs nobody anything.
  void keep_for(Duration time, const ProbedFile& file, std::shared_ptr<const void> owner);
  // Lets go of what has been kept for long enough, or has been changed or deleted.
  void release_idle(Time now);

 private:
  friend class ProbedFile;

  struct Kept {
    std::shared_ptr<const void> owner;
    Time until;
  };

  const KernelPrograms& programs_;
  UprobeLinker linker_;
  std::map<std::uint16_t, const ProbedFile*> files_;  // by serial number, which is never 0
  std::uint16_t last_serial_ = 0;
  std::map<const ProbedFile*, Kept> kept_;  // last, because those files use the rest as they go
};

}  // namespace tracegpu
