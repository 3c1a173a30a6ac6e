// The ranks lost a peer, and the only one that had gone had ended well.
//
// [rank-ended] A rank exited with status 0, and the others then lost their connection to it.
#include <fmt/core.h>

#include "base/text.h"
#include "diagnose/abort_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict rank_left_early(const Case& it) {
  const auto& left = it.incident.left_early;
  if (!left) return std::nullopt;
  const bool is_here = left->host == it.timeline.header().host;
  const std::string name = fmt::format("rank {}{}", left->rank, is_here ? "" : " on " + left->host);
  Finding finding{.id = "rank-ended",
                  .confidence = Confidence::likely,
                  .summary = name + " finished and exited with status 0, while the other ranks still needed it",
                  .evidence = surroundings_of(it, it.last_words),
                  .advice =
                      "make all ranks leave the loop together. Look for a break or a return that depends on the "
                      "rank or on its data, and for uneven numbers of batches.",
                  .explains = {"peer-connection-lost"}};
  const std::string when =
      format_duration(left->before) + (left->before >= 0s ? " earlier" : " later, after shutting down");
  finding.evidence.emplace(finding.evidence.begin(),
                           fmt::format("This rank lost its connection to a peer. No other rank had failed, and {} (pid "
                                       "{}) exited {}.",
                                       name, left->pid, when));
  return finding;
}

}  // namespace tracegpu::rules
