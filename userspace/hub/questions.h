// What the hub tells a user who asks through an uplink.
#pragma once

#include "hub/database.h"

namespace tracegpu {

// A user sees their own jobs, and root everyone's. A node sees only the jobs that it had a part in, unless it is a
// login node.
struct Asker {
  std::string node;
  std::uint32_t uid = 0;
  bool on_login_node = false;
};

// Throws an Error with the words of a refusal.
Envelope answer_question(Database& database, const Asker& asker, const Json& question);

}  // namespace tracegpu
