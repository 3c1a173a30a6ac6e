// What is kept of a program's arguments and environment.
#pragma once

#include <string_view>

#include "timeline/process.h"

namespace tracegpu {

// `arguments` and `environment` are NUL-separated, as the kernel lays them out. Secrets among the arguments are masked,
// and of the environment only the rank and the job ids are kept.
Program describe_program(std::string_view path, std::string_view arguments, std::string_view environment,
                         std::uint32_t uid);

}  // namespace tracegpu
