// The process failed at its limit of open files.
#include "diagnose/abort_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict fd_limit(const Case& it) {
  const auto& table = it.process.descriptors;
  // pipe and socketpair need two at once.
  if (it.ended_from_outside() || !table || table->open + 1 < table->limit) return std::nullopt;
  if (!it.incident.is<Crash>() && it.last_words &&
      it.last_words->text.find("Too many open files") != std::string::npos) {
    Finding finding{
        .id = "fd-limit",
        .summary = fmt::format("it ran into its limit of {} open files", table->limit),
        .evidence = surroundings_of(it, it.last_words),
        .advice = "raise the limit (ulimit -n), or look for a leak of the kind of descriptor that it has most of."};
    finding.evidence.emplace(finding.evidence.begin(), fmt::format("It had {}.", describe(*table)));
    return finding;
  }
  return Finding{
      .id = "fd-limit",
      .confidence = it.aborted() || it.near_null() ? Confidence::likely : Confidence::possible,
      .summary = "it had run out of descriptors, and may not have survived a call that failed with EMFILE",
      .evidence = {fmt::format("It died with {}.", describe(*table))},
      .advice = "raise the limit (ulimit -n), or look for a leak of the kind of descriptor that it has most of."};
}

}  // namespace tracegpu::rules
