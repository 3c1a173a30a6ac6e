// The readers' side of the store. The kernel's file permissions decide what a user sees.
#pragma once

#include "agent/settings.h"
#include "agent/store/occurrence.h"

namespace tracegpu {

struct Query {
  std::string store = default_store;
  std::string match;  // a pid, a name, a job, a pod's uid, or the start of a signature or of a container's id
  std::optional<int> pid;
  std::string name;
  std::string job;
  std::optional<WallTime> since;
  Duration wait = std::chrono::seconds(60);  // at most, for the agent to catch up

  bool narrows() const { return !match.empty() || pid || !name.empty() || !job.empty() || since; }
};

struct Matches {
  std::vector<Group> groups;  // newest first, each with only the occurrences that match
  std::vector<std::string> unreadable;
  bool others_hidden = false;
};

// Throws if the store cannot be read.
Matches search_store(const Query& query);

// "2h", "3 days ago", "today", "yesterday", "2026-12-25", "2026-12-25 09:30[:00]". Dates are local, unless "Z" or "UTC"
// follows.
std::optional<WallTime> parse_since(std::string_view text, WallTime now);

}  // namespace tracegpu
