// SIGBUS inside a file, because its filesystem had no page to give.
//
// [filesystem-full] The process took SIGBUS in a mapped file whose filesystem, such as /dev/shm, was full.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict filesystem_full(const Case& it) {
  if (it.incident.signal() != SIGBUS || it.incident.code() != BUS_ADRERR || !it.site.mapping) return std::nullopt;
  const Mapping& mapping = *it.site.mapping;
  const std::uint64_t offset = mapping.offset + (*it.address - mapping.range.start);
  const auto& file = it.site.file;
  Finding finding{.id = "filesystem-full",
                  .summary = "the tmpfs that holds a mapped file was full",
                  .advice =
                      "make it larger (docker run --shm-size, or a memory-backed emptyDir at /dev/shm), or keep fewer "
                      "batches in flight."};
  if (!file) {
    // This kernel does not give the file's size, so the file may as well have been too short.
    if (!mapping.path.starts_with("/dev/shm/")) return std::nullopt;
    finding.confidence = Confidence::possible;
    finding.summary = "/dev/shm may have been full";
    finding.evidence = {
        fmt::format("It {}, in {}, and the kernel could not provide that page.", it.access(), describe(mapping))};
    return finding;
  }
  if (offset >= file->size) return std::nullopt;
  if (file->filesystem_size == 0) {
    // A private mapping takes no block of the filesystem, and nor does a read.
    const bool needed_room = it.fault->access == "write" && mapping.protection.ends_with('s');
    return Finding{
        .id = needed_room ? "filesystem-full" : "storage-error",
        .confidence = needed_room ? Confidence::likely : Confidence::possible,
        .summary = fmt::format("the filesystem of {} {}", mapping.path,
                               needed_room ? "could not allocate a block: it is full, over its quota or failing"
                                           : "could not read a page of it"),
        .evidence = {fmt::format("It {}, {} into the file, which has {}.", it.access(), format_size(offset),
                                 format_size(file->size))},
        .advice = needed_room ? "check df and your quota there. With fallocate, the error comes when the file is made."
                              : "check that disk or server. dmesg may name it.",
        .outranks_symptoms = true,
        .blame = Blame::storage,
        .action = Action::fix};
  }
  // The kernel's count of used pages leaves out a batch for each CPU, and a batch grows with the number of CPUs.
  const std::uint64_t cpus = std::clamp(it.timeline.header().cpus, 0, 1 << 13);
  const std::uint64_t shortfall = file->filesystem_size - std::min(file->filesystem_used, file->filesystem_size);
  if (shortfall > std::max<std::uint64_t>(file->filesystem_size / 8, 4 << 20)) {
    if (shortfall > cpus * std::max<std::uint64_t>(32, 2 * cpus) * arch::page_size) return std::nullopt;
    finding.confidence = Confidence::likely;
  }
  finding.summary = fmt::format("{} was full, at its size of {}",
                                mapping.path.starts_with("/dev/shm/") ? "/dev/shm" : "the tmpfs of a mapped file",
                                format_size(file->filesystem_size));
  finding.evidence = {
      fmt::format("It {}, {} into {}, which is inside the file.", it.access(), format_size(offset), describe(mapping)),
      "On a full tmpfs, ftruncate and mmap still succeed. The error comes when a page is first used."};
  return finding;
}

}  // namespace tracegpu::rules
