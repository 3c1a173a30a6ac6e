// Samples one thread of a living process again and again. A state that it has been in before is not read again.
#pragma once

#include "capture/snapshot/looker.h"
#include "capture/snapshot/python_threads.h"
#include "capture/snapshot/running_sample.h"
#include "timeline/profile.h"

namespace tracegpu {

class ThreadSampler {
 public:
  // Returns a place in `states`, to which it may add. `looked` is the thread at the latest look. Any read can block.
  std::uint32_t sample(const LookTarget& target, const tg_task_found& found, const ThreadLook& looked,
                       std::vector<SampledState>& states, std::atomic<std::uint64_t>& reads);
  // A thread that is ready to run gives its native stack only once it has had a CPU. This takes it, if it has come.
  void collect();

 private:
  std::optional<Sampler> sampler_;
  std::shared_ptr<RawStack> incomplete_;            // which the sampler is to fill in
  std::map<std::uint64_t, std::uint32_t> blocked_;  // by a hash of where and on what
  Reading last_reading_;
  std::optional<std::uint32_t> last_;
};

}  // namespace tracegpu
