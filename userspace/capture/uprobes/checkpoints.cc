#include "capture/uprobes/checkpoints.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/error.h"
#include "capture/proc_files.h"

namespace tracegpu {
namespace {

// The inode number alone could be that of a file on another filesystem.
bool is_mapping_of(const ProbedFile& file, Pid pid, const Mapping& mapping) {
  if (static_cast<std::uint32_t>(mapping.inode) != file.version().inode || mapping.protection != "r-xp") return false;
  const std::string path =
      fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, number(mapping.range.start), number(mapping.range.end));
  const auto status = status_of(AT_FDCWD, path.c_str());
  return status && FileVersion::of(*status) == file.version();
}

void remove_breakpoints(const ProbedFile& file, const Mapping& mapping, const Fd& memory) {
  for (const ProbeSite& site : file.sites()) {
    const std::uint64_t into = site.offset - mapping.offset;
    const auto address = static_cast<off_t>(number(mapping.range.start) + into);
    std::string found(arch::breakpoint().size(), 0);
    if (into >= mapping.range.end - mapping.range.start ||
        pread(memory.get(), found.data(), found.size(), address) < 0 || found != arch::breakpoint())
      continue;
    if (pwrite(memory.get(), &site.first_bytes, found.size(), address) < 0) return;
  }
}

}  // namespace

void Checkpoints::begin(Pid pid) {
  // Each of its threads tells of its own stop.
  if (uprobes_.files().empty() || Clock::now() - cleared_[pid].time < std::chrono::milliseconds(100)) return;
  const Fd memory = open_file(fmt::format("/proc/{}/mem", pid), O_RDWR);
  std::vector<Captured> mappings;
  read_mappings({.pid = static_cast<__u32>(pid), .tid = static_cast<__u32>(pid)}, {}, mappings);
  for (const Captured& each : mappings) {
    const auto& mapping = std::get<Mapping>(each.event.what);
    for (const auto& [serial, file] : uprobes_.files()) {
      if (!is_mapping_of(*file, pid, mapping)) continue;
      remove_breakpoints(*file, mapping, memory);
      cleared_[pid].files.insert(file->version());
    }
  }
  cleared_[pid].time = Clock::now();
}

void Checkpoints::end_finished() {
  std::erase_if(cleared_, [&](const auto& entry) {
    const auto& [pid, cleared] = entry;
    const std::string tracer = status_field(read_file(fmt::format("/proc/{}/status", pid)).value_or(""), "TracerPid:");
    if (tracer != "0") return tracer.empty();
    try {
      for (const auto& [serial, file] : uprobes_.files()) {
        if (cleared.files.contains(file->version())) file->renew_in(pid);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has just ended
    }
    return true;
  });
}

}  // namespace tracegpu
