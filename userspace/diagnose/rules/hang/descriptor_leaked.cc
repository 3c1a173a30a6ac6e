// A pipe stays open, or a file stays locked, through a copy of a descriptor that nobody meant to keep.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict descriptor_leaked(const Case& it) {
  const Hang& hang = hang_of(it);
  if (ends_at(hang, Obstacle::leaked_descriptor)) {
    return finding_on_chain(
        it, "descriptor-leaked", end_of_chain(hang) + ", through an inherited descriptor",
        "close that descriptor in the process that inherited it, or redirect a background process's output.");
  }
  if (!ends_at(hang, Obstacle::own_descriptor)) return std::nullopt;
  Finding finding =
      finding_on_chain(it, "descriptor-leaked", end_of_chain(hang),
                       "close this process's own copy of the other end, so that the read ends when the writer does.");
  finding.confidence = Confidence::possible;
  return finding;
}

}  // namespace tracegpu::rules
