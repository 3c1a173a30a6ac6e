// The recordings that a command is given.
#pragma once

#include <string>
#include <vector>

namespace tracegpu {

// Leaves out a file that is named again, by any path, and says so.
std::vector<std::string> distinct_files(const std::vector<std::string>& paths);

}  // namespace tracegpu
