#include "render/text/kinds.h"

#include "render/text/incident/cuda.h"
#include "render/text/incident/endings.h"
#include "render/text/incident/fault.h"
#include "render/text/stacks/waits.h"
#include "render/text/time_shares.h"

namespace tracegpu {

KindWords words_for(const Incident& incident) {
  const auto words = Overloaded{
      [](const Crash&) { return KindWords{.write_what_happened = write_fault, .history_heading = "Before the fault"}; },
      [](const Kill&) { return KindWords{.write_what_happened = write_fault}; },
      [](const Hang&) { return KindWords{.write_what_happened = write_hung_threads, .lists_threads = false}; },
      [](const Slow&) { return KindWords{.write_what_happened = write_slow_rank, .lists_threads = false}; },
      [](const Exception&) { return KindWords{.write_what_happened = write_exception, .lists_threads = false}; },
      [](const FailedExit&) { return KindWords{}; },
      [](const DescriptorsLost&) { return KindWords{}; },
      [](const CudaError&) { return KindWords{.write_what_happened = write_cuda_error, .lists_threads = false}; },
  };
  return std::visit(words, incident.what);
}

}  // namespace tracegpu
