// Questions about a process's use of CUDA, for reports and for diagnosis. Results point into the timeline.
#pragma once

#include "timeline/timeline.h"

namespace tracegpu {

inline constexpr Address per_thread_stream{2};

inline bool same_call(const CudaCall& a, const CudaCall& b) { return a.tid == b.tid && a.began == b.began; }

bool is_default_stream(const CudaObject& object);

// The object that had this handle at `time`, or had it last before; see its `destroyed`. `context` tells default
// streams apart.
const CudaObject* cuda_object_at(const CudaState& cuda, CudaKind kind, Address handle, Time time, Address context = {});
// The allocation that held `address` at `time`; failing that, the reservation; failing that, the allocation that was
// freed there last. Only such an address may be called a device pointer.
const CudaObject* cuda_memory_at(const CudaState& cuda, Address address, Time time);
bool is_live_at(const CudaObject& object, Time time);

// Whether every lifecycle call since the process first used CUDA is on record. If not, a stale handle may have been
// given out again unseen.
bool has_whole_cuda_history(const Timeline& timeline, const Process& process);

struct CudaThreadView {
  Address context{};
  std::optional<int> device;
  std::vector<Address> contexts;  // its stack; only the current one if it went on calling after that time
  const CudaCall* in_flight = nullptr;
  std::vector<const CudaCall*> recent;  // oldest first, the one in flight among them
};

// A thread at `time`. `stack`, which may be null, decides whether a call whose end is not probed was in flight.
CudaThreadView view_cuda_thread(const Process& process, Tid tid, Time time, const Stack* stack);

struct CudaExporter {
  const Process* process = nullptr;
  const CudaShare* share = nullptr;
  const Transfer* transfer = nullptr;  // that carried it, unless it was an IPC handle
};

// Where an imported handle came from, if that is on record.
std::optional<CudaExporter> exporter_of(const Timeline& timeline, const Process& importer, const CudaShare& import);

// Those that a report on this process draws on. `address` is the fault's.
std::vector<StackRef> cuda_stacks(const Process& process, std::optional<Address> address, Time time);

}  // namespace tracegpu
