// Joins the recordings of a job in a child that has no privileges, no network and no files. A node may have sent
// anything.
#pragma once

#include "hub/database.h"
#include "hub/settings.h"

namespace tracegpu {

// The first argument of that child.
inline constexpr std::string_view join_command = "--internal-join";

// The child crashed, ran out of memory or took too long. It would do so again.
class JoinFailed : public Error {
 public:
  explicit JoinFailed(const std::string& message) : Error(ExitStatus::failed, message) {}
};

// `ids` is an array of rows of `recordings`, those of incidents first. The head of the answer has the verdict, with
// `used` and `notes`. Its body is the report, in the `form` "text", "json", "html" or "perfetto".
Envelope join_recordings(Database& database, const HubSettings& settings, const Json& ids, std::string_view form);

}  // namespace tracegpu
