// What each limit counts, when it has been reached, and how to raise it.
#pragma once

#include "knowledge/knowledge.h"
#include "timeline/limits.h"

namespace tracegpu {

struct LimitKind {
  std::string_view name;
  Resource resource;
  std::string_view counts;  // "address space"
  std::string_view set_by;  // "ulimit -v"; empty if its name says so
  std::string_view how_to_raise;
};

// A limit from a newer recording gets a kind with empty words.
const LimitKind& kind_of(const Limit& limit);

bool is_reached(const Limit& limit);
// "512 MiB" or "32", as the limit counts.
std::string amount_of(const Limit& limit, std::uint64_t amount);
// "RLIMIT_AS, ulimit -v", or "pids.max of the cgroup job_7".
std::string label_of(const Limit& limit);
// "address space: 454 MiB of 512 MiB (RLIMIT_AS, ulimit -v)".
std::string describe(const Limit& limit);

}  // namespace tracegpu
