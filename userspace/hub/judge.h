// Gathers the evidence of each failed job, and gives it its verdict.
#pragma once

#include <mutex>
#include <set>

#include "hub/hub.h"

namespace tracegpu {

// Several threads may call `step`, each with its own connection, so that one large job does not hold up the others.
class Judge {
 public:
  explicit Judge(Hub& hub);

  // Takes the failure that has been due for longest one step further.
  Duration step(Database& database);

  // Lets the commands that are waiting run, and starts no other. The process must end afterwards.
  void finish_commands();

 private:
  void judge(Database& database, const Json& failure);
  void request_evidence(Database& database, const Json& failure, const Json& awaited);
  Json conclude(Database& database, const Json& failure, const Json& nodes);
  bool announce(Database& database, const Json& id, const Json& used);

  Hub& hub_;
  std::mutex mutex_;
  std::set<std::int64_t> busy_;
  std::optional<IncidentCommand> command_;
};

}  // namespace tracegpu
