// The Python interpreters that a command line is likely to run.
#pragma once

#include <string>
#include <vector>

namespace tracegpu {

// Those that it names, as in `timeout 5 python x.py`, or that the start of a script does: the program itself, or an
// argument that ends in .sh. `environment` is the job's, and gives the PATH.
std::vector<std::string> likely_interpreters(const std::vector<std::string>& command,
                                             const std::vector<std::string>& environment);

}  // namespace tracegpu
