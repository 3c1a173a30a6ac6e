// Finds the function through which libcuda logs a failed call.
//
// Since CUDA 12.9 each export checks its own result, and after a failure calls one function that is not exported:
//
//   log(component, level, "Returning %d (%s) from cuLaunchKernel", result, name_of_result)
//
// A probe there sees the errors of every export, and is never reached by a call that succeeds. The driver leaves out
// only CUDA_ERROR_NOT_INITIALIZED, CUDA_ERROR_DEINITIALIZED and CUDA_ERROR_NOT_READY.
#pragma once

#include <optional>

#include "capture/arch/probe_points.h"

namespace tracegpu {

// Follows the code of the export at `entry` until it passes such a message to a function as its third argument, and
// returns the address of that function.
std::optional<std::uint64_t> find_error_log(const ImageReader& read, std::uint64_t entry);

}  // namespace tracegpu
