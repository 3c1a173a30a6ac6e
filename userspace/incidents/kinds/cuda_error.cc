#include "incidents/kinds/cuda_error.h"

#include <algorithm>

#include "incidents/incident.h"
#include "timeline/cuda/codes.h"

namespace tracegpu {

bool CudaError::Trigger::is_set_off_by(const Event& event) {
  const auto* log = std::get_if<CudaThreadSeen>(&event.what);
  return log != nullptr && log->at_error;
}

void CudaError::find(const Timeline& /*timeline*/, const Process& process, std::vector<Incident>& found) {
  for (const CudaStickyError& error : process.cuda.sticky_errors) {
    const Time time = error.call.ended.value_or(error.call.began);
    found.push_back({time, &process, process.thread(error.call.tid, time), CudaError{&error}});
  }
}

std::string CudaError::title() const { return cuda_result_name(error->call.result.value_or(0)); }

const Stack* CudaError::stack(const Timeline& timeline, const Incident& incident) const {
  const CudaCall& call = error->call;
  if (incident.thread != nullptr) {
    const auto& snapshots = incident.thread->at_cuda_errors;
    const auto deep = std::ranges::find_if(snapshots, [&](const Snapshot& s) { return s.time >= call.began; });
    if (deep != snapshots.end() && deep->time - call.ended.value_or(call.began) < std::chrono::seconds(1))
      return timeline.stack(deep->stack);
  }
  return timeline.stack(call.stack);
}

// The only stack is that of the call that reported the error.
std::vector<ThreadView> CudaError::threads(const Timeline& timeline, const Incident& incident) const {
  std::vector<ThreadView> views;
  if (incident.thread != nullptr) {
    views.push_back({.thread = incident.thread,
                     .crashed = true,
                     .stack = stack(timeline, incident),
                     .failed_how = "got a CUDA error",
                     .in_cuda_call = true});
  }
  for (const Thread* thread : incident.process->threads_at(incident.time)) {
    if (thread != incident.thread) views.push_back({.thread = thread});
  }
  return views;
}

std::vector<std::string> CudaError::signature_parts() const { return {std::to_string(error->call.result.value_or(0))}; }

std::vector<const Snapshot*> CudaError::telling_snapshots(const Incident& incident) {
  std::vector<const Snapshot*> snapshots;
  if (incident.thread == nullptr) return snapshots;
  for (const Snapshot& snapshot : incident.thread->at_cuda_errors) snapshots.push_back(&snapshot);
  return snapshots;
}

const Stack* gpu_stack_of(const Timeline& timeline, const Incident& incident) {
  const CudaState& cuda = incident.process->cuda;
  if (!cuda.dump || cuda.dump->time > incident.time) return nullptr;
  const bool is_over = std::ranges::any_of(cuda.sticky_errors, [&](const CudaStickyError& error) {
    return error.repaired > cuda.dump->time && error.repaired < incident.time;
  });
  return is_over ? nullptr : timeline.stack(cuda.dump->stack);
}

}  // namespace tracegpu
