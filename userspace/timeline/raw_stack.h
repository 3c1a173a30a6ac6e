// A stack as it was copied, with what is needed to unwind it later. None of this is ever saved.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/file_reader.h"
#include "base/handles.h"
#include "base/ids.h"
#include "timeline/stack.h"

namespace tracegpu {

// What tells one content of a file from the next, short of reading it. It is all 0 where the filesystem tells root
// nothing.
struct FileStamp {
  std::int64_t modified_ns = 0;
  std::int64_t size = 0;
  auto operator<=>(const FileStamp&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A file of code, as it was when we first reached it.
class CodeFile {
 public:
  std::string path;
  std::string build_id;
  std::uint64_t device = 0;                          // of its mapping
  std::pair<std::uint64_t, std::uint64_t> identity;  // its device and inode from stat, if it is surely the mapped file
  FileStamp stamp;
  bool as_mapped = false;    // nothing had changed it since it was mapped
  std::int64_t born_ns = 0;  // since 1970
  std::int64_t mapped_ns = 0;
  std::string why_missing;           // if it could not be opened
  bool is_held_while_mapped = true;  // and not only from a failure until its report

  std::shared_ptr<const FileReader> reader;  // null if root can read it

  // An O_PATH descriptor, if a living process or an unreported incident keeps one open. The collector's thread sets it,
  // while another may be reading.
  std::shared_ptr<Fd> descriptor() const {
    const std::scoped_lock lock(mutex_);
    return descriptor_.lock();
  }
  void set_descriptor(const std::shared_ptr<Fd>& held) {
    const std::scoped_lock lock(mutex_);
    descriptor_ = held;
  }

  // The build id in a dying process's memory. The collector's thread sets it once, while another may be reading.
  void set_loaded_build_id(const std::string& id) {
    if (has_loaded_build_id_) return;
    loaded_build_id_ = id;
    has_loaded_build_id_ = true;
  }
  std::string loaded_build_id() const { return has_loaded_build_id_ ? loaded_build_id_ : std::string(); }

 private:
  mutable std::mutex mutex_;
  std::weak_ptr<Fd> descriptor_;
  std::string loaded_build_id_;
  std::atomic<bool> has_loaded_build_id_ = false;
};

struct CodeRange {
  Address end{};
  std::uint64_t offset = 0;
  std::shared_ptr<CodeFile> file;  // null for generated code
  bool unloaded = false;           // kept until something else is mapped there: a thread may still be running in it
};

// A process's executable mappings, by start address.
using CodeMap = std::map<Address, CodeRange>;

struct MemoryCopy {
  Address start{};
  std::string bytes;
};

struct RawText {
  std::string bytes;
  int width = 0;  // of a character; 0 if it could not be read
};

struct RawPythonFrame {
  Address address{};
  bool is_shim = false;   // from 3.12: no code of its own; it lies on the native stack, and ends a run of frames
  bool is_entry = false;  // before 3.12: the outermost frame of a native call of the evaluation loop
  int instruction = 0;    // in bytes
  int first_line = 0;
  RawText name;
  RawText file;
  RawText table;
  bool whole_table = false;
};

struct RawPythonStack {
  int minor = 0;
  PythonState state;
  Address c_frame{};  // in 3.10 and 3.11, the first of a list that runs through the native stack
  std::uint32_t previous_c_frame = 0;
  std::string why_short;
  std::vector<RawPythonFrame> frames;
};

struct RawStack {
  std::vector<std::uint64_t> registers;  // by DWARF number; empty for an instruction set that we cannot unwind
  std::vector<MemoryCopy> memory;
  std::shared_ptr<const CodeMap> code;
  std::string why_short;  // the reason to give if the unwinder runs out of memory to read
  std::optional<RawPythonStack> python;
  bool is_gpu_dump = false;  // the stack is in a GPU core dump, which is the one file in `code`

  // As much of it as was copied.
  std::string read(Address start, std::size_t size) const;
};

std::shared_ptr<const RawStack> stack_in_gpu_dump(std::shared_ptr<CodeFile> dump);

}  // namespace tracegpu
