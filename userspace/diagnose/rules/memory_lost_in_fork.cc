// A forked child used memory that fork does not copy, such as its parent's pinned buffers.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict memory_lost_in_fork(const Case& it) {
  if (!it.address || !it.process.fork || it.process.executed || it.incident.code() != SEGV_MAPERR ||
      it.incident.signal() != SIGSEGV)
    return std::nullopt;
  Finding finding{
      .id = "memory-lost-in-fork",
      .summary = "it used memory of its parent's that fork does not copy",
      .advice =
          "keep pinned and registered buffers (CUDA, RDMA) out of forked workers: copy the data to ordinary or "
          "shared memory first, or start workers with \"spawn\"."};
  const Evidence forked =
      Evidence(it.its_fork(), fmt::format("It was forked from {} {}{}.", it.process.parent,
                                          it.ago(it.process.key.started), it.from(it.process.fork->stack)));
  if (it.site.unmapping != nullptr && it.site.unmapping->how == Removal::fork && it.site.was != nullptr) {
    finding.evidence = {
        fmt::format("It {}, in {}, which the parent had marked MADV_DONTFORK.", it.access(), describe(*it.site.was)),
        forked};
    return it.needing_history(finding);
  }
  // Drivers set that flag themselves, and the parent may have set it before the trace.
  const Mapping* inherited = it.process.memory.mapping_at(*it.address, it.incident.time);
  if (inherited == nullptr || inherited->since > it.process.key.started || it.lacks("unmappings")) return std::nullopt;
  finding.confidence = Confidence::likely;
  finding.summary = "it seems to have used memory of its parent's that fork does not copy";
  finding.evidence = {fmt::format("It {}. The parent had {} there, and no unmapping of it was seen.", it.access(),
                                  describe(*inherited)),
                      forked};
  return it.needing_history(finding);
}

}  // namespace tracegpu::rules
