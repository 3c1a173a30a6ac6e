#include "capture/cuda/library_finder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/epoll.h>

#include <cerrno>

#include "base/error.h"
#include "base/text.h"
#include "capture/proc_files.h"
#include "cupti/segment.h"

namespace tracegpu {

bool is_cuda_driver(const Mapping& mapping) {
  return mapping.protection.find('x') != std::string::npos && base_name(mapping.path).starts_with("libcuda.so");
}

// A wheel's copy may have a hash in its name, as in libcudart-d0da41ae.so.11.0.
bool is_cuda_runtime(const Mapping& mapping) {
  return mapping.protection.find('x') != std::string::npos && base_name(mapping.path).starts_with("libcudart");
}

bool is_cupti_segment(const Mapping& mapping) {
  constexpr std::string_view memfd = "/memfd:";
  return mapping.path.starts_with(memfd) && mapping.path.substr(memfd.size()).starts_with(cupti::segment_name);
}

CudaLibraryFinder::CudaLibraryFinder(const CudaOptions& options, const KernelPrograms& programs,
                                     const Features& features, FileInspector& inspector, Uprobes& uprobes, int wakeups,
                                     std::vector<Captured>& pending)
    : options_(options),
      programs_(programs),
      features_(features),
      inspector_(inspector),
      uprobes_(uprobes),
      wakeups_(wakeups),
      pending_(pending) {
  if (!options_.library.empty()) launched_ = probe(inspector_.find(options_.library, 0), 0, 0);
}

// This reaches the very file, in any container and after it was deleted.
Fd CudaLibraryFinder::find_mapped(const Captured& captured, Range range) {
  inspector_.work_for(accountable_user(captured.event.pid).value_or(0));
  Fd file = inspector_.find_mapped(captured.event.tid, range.start, range.end, captured.device);
  if (file) return file;
  return inspector_.find_mapped(leader_of(captured.event.pid), range.start, range.end, captured.device);
}

// The loader maps a library's whole span first, and then maps its later segments over parts of that. Where code is the
// first segment, as in libcudart, the range that was reported is gone by now, and what remains of it is in /proc.
Fd CudaLibraryFinder::find_library(const Captured& captured, const Mapping& mapping) {
  if (Fd file = find_mapped(captured, mapping.range); file || errno != ENOENT) return file;
  std::vector<Captured> present;
  read_mappings({.pid = static_cast<__u32>(captured.event.pid), .tid = static_cast<__u32>(captured.event.tid)}, {},
                present);
  for (const Captured& each : present) {
    const auto& part = std::get<Mapping>(each.event.what);
    if (part.inode != mapping.inode || part.range.start < mapping.range.start || part.range.end > mapping.range.end)
      continue;
    if (Fd file = find_mapped(captured, part.range)) return file;
  }
  return {};
}

// Any file can have a segment's name. One in memory is safe to open.
Fd CudaLibraryFinder::open_segment(const Captured& captured, Range range) {
  const Fd place = find_mapped(captured, range);
  if (!place || inspector_.filesystem_of(place.get(), captured.device).type != TMPFS_MAGIC) return {};
  return open_file(fmt::format("/proc/self/fd/{}", place.get()), O_RDONLY | O_NONBLOCK);
}

CudaLibraryFinder::Found CudaLibraryFinder::probe(Fd file, std::uint64_t inode, std::uint64_t device) {
  has_met_any_ = true;
  if (options_.mode == CudaMode::cupti) return {};
  try {
    if (!probes_ && probes_failure_.empty()) {
      probes_ = std::make_unique<CudaProbes>(programs_, features_, uprobes_, options_.hot_probes, pending_);
      epoll_event interest{.events = EPOLLIN | EPOLLET};
      epoll_ctl(wakeups_, EPOLL_CTL_ADD, probes_->wakeup_fd(), &interest);
    }
    if (!probes_) return {nullptr, probes_failure_};
    // The process may have ended already.
    if (auto known = file ? nullptr : probes_->find(inode)) return {std::move(known), {}};
    // This tells the inspector whether the user serves the filesystem that it is about to wait on.
    if (file) inspector_.filesystem_of(file.get(), device);
    return {probes_->probe(inspector_, std::move(file), device), {}};
  } catch (const Error& error) {
    if (!probes_) probes_failure_ = error.what();
    return {nullptr, error.what()};
  }
}

void CudaLibraryFinder::discover(const Captured& captured, const Mapping& mapping) {
  const std::pair key(captured.event.pid, mapping.inode);
  if (!discovered_.contains(key))
    discovered_[key] = probe(find_library(captured, mapping), mapping.inode, captured.device);
}

// One round can hold two mappings of a library, as /proc showed it and after an exec. The first takes what was
// discovered.
CudaLibraryFinder::Found CudaLibraryFinder::take(const Captured& captured, const Mapping& mapping) {
  discover(captured, mapping);
  return std::move(discovered_.extract({captured.event.pid, mapping.inode}).mapped());
}

void CudaLibraryFinder::forget(Pid pid) {
  std::erase_if(discovered_, [&](const auto& each) { return each.first.first == pid; });
}

}  // namespace tracegpu
