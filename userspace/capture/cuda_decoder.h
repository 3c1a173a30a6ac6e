// Turns either recorder's records into events. A record may hold anything: the job can write to CUPTI's.
#pragma once

#include <optional>
#include <string_view>

#include "probes/cuda_records.h"
#include "timeline/cuda.h"

namespace tracegpu {

// None if its row is not in the table.
std::optional<CudaCall> decode_call(const tg_cuda_call& raw, Tid tid, std::string_view text = {});

// A log is copied while its thread may be writing. `again` is a second copy, which tells what of the first is whole.
CudaThreadSeen decode_log(const tg_cuda_log& log, const tg_cuda_log& again, Tid tid);

}  // namespace tracegpu
