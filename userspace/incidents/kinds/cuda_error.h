// A sticky error in a CUDA context. Nothing stops at it: the call that reports it returns, and the process runs on.
#pragma once

#include "incidents/kinds/kind.h"

namespace tracegpu {

struct CudaError {
  static constexpr std::string_view name = "cuda-error";

  const CudaStickyError* error = nullptr;

  struct Trigger {
    static bool is_set_off_by(const Event& event);
  };

  static void find(const Timeline& timeline, const Process& process, std::vector<Incident>& found);
  static bool may_be_in(const Process& process) { return !process.cuda.sticky_errors.empty(); }
  static bool is_complete(const Incident& /*incident*/) { return true; }
  std::string title() const;
  std::string how_it_failed() const { return title(); }
  std::vector<ThreadView> threads(const Timeline& timeline, const Incident& incident) const;
  std::vector<std::string> signature_parts() const;
  static std::vector<const Snapshot*> telling_snapshots(const Incident& incident);

  // Of the thread that was told of the error. Null if it was not captured.
  const Stack* stack(const Timeline& timeline, const Incident& incident) const;
};

// What was read from the GPU core dump that the process wrote before the incident, unless it has since reset its
// context.
const Stack* gpu_stack_of(const Timeline& timeline, const Incident& incident);

}  // namespace tracegpu
