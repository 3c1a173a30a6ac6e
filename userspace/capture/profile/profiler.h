// Samples a job that is moving, in the time between two looks at it, with no ptrace and no stop.
#pragma once

#include "capture/snapshot/looker.h"
#include "timeline/profile.h"

namespace tracegpu {

using Profiles = std::map<Pid, std::shared_ptr<const Profile>>;

// It works on a thread of its own. If a process holds that up, it is left behind, and there are no profiles. One thread
// at a time may call this.
class Profiler {
 public:
  // The rounds are spread so that their number stays bounded, however long the `span` of all the calls is.
  explicit Profiler(Duration span);

  // `looks` has just been taken of the targets.
  void sample(const std::vector<LookTarget>& targets, const JobLook& looks, Time until);
  Profiles finish(const std::vector<LookTarget>& targets, const JobLook& looks);
  // Makes `sample` return soon. Any thread may call it.
  void stop();

 private:
  class Work;

  template <class Step>
  Profiles run(const std::vector<LookTarget>& targets, const JobLook& looks, Step step);

  const std::shared_ptr<Work> work_;
  bool is_stuck_ = false;
};

}  // namespace tracegpu
