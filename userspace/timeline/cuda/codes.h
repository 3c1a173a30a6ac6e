// The names and meanings of CUDA's results and objects.
#pragma once

#include <string>
#include <string_view>

#include "timeline/cuda/state.h"

namespace tracegpu {

// The source, among a timeline's losses, of CUDA calls that should have been announced.
inline constexpr char lost_cuda_calls[] = "cuda-calls";

inline constexpr int cuda_out_of_memory = 2;

// "CUDA_ERROR_ILLEGAL_ADDRESS", or "CUDA error 12345".
std::string cuda_result_name(int result);
// Whether the context is of no more use after it.
bool is_sticky(int result);
// What a sticky error says happened. Empty for the others.
std::string_view meaning_of_sticky_error(int result);

// Of a sticky error: whether it is the GPU's own, and whether a launch or a copy of the job's can have caused it.
bool is_hardware_error(int result);
bool is_bug_in_kernel(int result);
bool is_caused_by_work(int result);
// "cuMemAlloc returned CUDA_ERROR_OUT_OF_MEMORY".
std::string describe_failure(const CudaCall& call);

// "stream", "device memory".
std::string_view cuda_kind_name(CudaKind kind);

struct CudaDroppedCount {
  std::string_view key;   // in the JSON report
  std::string_view noun;  // in the text
  std::uint64_t count = 0;
};

std::vector<CudaDroppedCount> counts_of(const CudaDropped& dropped);

}  // namespace tracegpu
