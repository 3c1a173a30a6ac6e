// The inside of the sandbox. It joins and renders with the same code as `trace-gpu report`.
#pragma once

#include <string>

namespace tracegpu {

// The argument is the number of the descriptor that says what to do.
[[noreturn]] void run_join(const std::string& order_fd);

}  // namespace tracegpu
