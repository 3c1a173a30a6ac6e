#include "capture/uprobes/uprobes.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "capture/code/mounts.h"

namespace tracegpu {

FileVersion FileVersion::of(const struct statx& status) {
  return {static_cast<std::uint32_t>(status.stx_ino), stamp_of(status)};
}

ProbedFile::ProbedFile(Uprobes& uprobes, int place, ProbeSites sites)
    : uprobes_(uprobes), file_(fcntl(place, F_DUPFD_CLOEXEC, 0)), sites_(std::move(sites)) {
  const auto status = status_of(file_.get());
  if (!status) throw Error(ExitStatus::cannot_trace, "its file could not be opened");
  version_ = FileVersion::of(*status);
  while (serial_ == 0 || uprobes.files_.contains(serial_)) serial_ = ++uprobes.last_serial_;
  for (const ProbeSite& site : sites_) {
    const std::uint64_t key = site_key(serial_, site.offset);
    const tg_probe_site& plan = site;
    if (bpf_map_update_elem(uprobes.programs_.probe_sites_fd(), &key, &plan, BPF_ANY) == 0) continue;
    forget_sites();
    throw Error(ExitStatus::cannot_trace, "too many different files are probed");
  }
  uprobes.files_[serial_] = this;
}

ProbedFile::~ProbedFile() {
  forget_sites();
  uprobes_.files_.erase(serial_);
}

void ProbedFile::forget_sites() const {
  for (const ProbeSite& site : sites_) {
    const std::uint64_t key = site_key(serial_, site.offset);
    bpf_map_delete_elem(uprobes_.programs_.probe_sites_fd(), &key);
  }
}

ProbedFile::Links ProbedFile::attach(int program, const Filter& wanted, Pid pid) const {
  UprobeSet set{program, file_.get(), serial_, {}, pid};
  for (const ProbeSite& site : sites_) {
    if (!wanted || wanted(site)) set.offsets.push_back(site.offset);
  }
  return uprobes_.linker_.attach(set);
}

// A new probe writes its breakpoint, and its removal leaves one that another probe wants. With no serial number, it
// does nothing in between.
void ProbedFile::renew_in(Pid pid) const {
  UprobeSet set{.program = uprobes_.programs_.python_probe_fd(), .file = file_.get(), .pid = pid};
  for (const ProbeSite& site : sites_) set.offsets.push_back(site.offset);
  uprobes_.linker_.attach(set);
}

// A probe keeps its filesystem alive, and only the host's root is never unmounted. And a file that nothing runs can be
// written over, which would leave the probes in the middle of other code. Root's package managers replace files
// instead.
void Uprobes::keep_for(Duration time, const ProbedFile& file, std::shared_ptr<const void> owner) {
  const auto status = status_of(file.file_.get());
  if (status && is_root_filesystem(makedev(status->stx_dev_major, status->stx_dev_minor)) && status->stx_uid == 0 &&
      (status->stx_mode & (S_IWGRP | S_IWOTH)) == 0)
    kept_[&file] = {std::move(owner), Clock::now() + time};
}

void Uprobes::release_idle(Time now) {
  std::erase_if(kept_, [&](const auto& entry) {
    const ProbedFile& file = *entry.first;
    const auto status = status_of(file.file_.get());
    return now > entry.second.until || !status || status->stx_nlink == 0 || FileVersion::of(*status) != file.version_;
  });
}

}  // namespace tracegpu
