// Which mount a path is on. This asks no filesystem, so a server that does not answer cannot hold it up.
#pragma once

#include "timeline/outside.h"

namespace tracegpu {

// From a process's mountinfo. Empty if it has gone.
std::vector<Mount> read_mounts(const std::string& mountinfo);
// It goes by the text of the path, and follows no link.
std::optional<Mount> mount_of(const std::vector<Mount>& mounts, std::string_view path);

}  // namespace tracegpu
