// CUDA in the JSON report.
#pragma once

#include "incidents/incident.h"
#include "incidents/thread_view.h"
#include "render/json/endings.h"
#include "render/json/stream.h"

namespace tracegpu {

Json cuda_thread_json(const Process& process, const ThreadView& thread, Time time);
// Null if the process has not loaded the driver.
Json cuda_process_json(const Timeline& timeline, const Process& process, Time time,
                       std::optional<Address> fault_address = std::nullopt);
// Null unless it is a `cuda-error`.
Json cuda_error_json(const Timeline& timeline, const Incident& incident);
// Adds each process that loaded the driver, as it ended.
void add_cuda_json(const Timeline& timeline, const JsonStream::Append& append);

// Null if the process wrote no GPU core dump.
Json gpu_dump_json(const Timeline& timeline, const Incident& incident, FramesJson frames);

}  // namespace tracegpu
