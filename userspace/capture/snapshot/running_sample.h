// The registers and stack of a thread that is running. A timer's interrupt copies them, and the thread sees nothing.
#pragma once

#include <optional>
#include <string>

#include "base/handles.h"
#include "bpf/records.h"

namespace tracegpu {

struct Sample {
  tg_registers registers{};
  std::string stack;  // from the stack pointer up
  bool in_kernel = false;
};

// One perf event on one thread, which fires once.
class Sampler {
 public:
  // `after` is counted in the thread's own time on a CPU.
  explicit Sampler(Tid tid, Duration after = std::chrono::microseconds(200));
  ~Sampler();
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;

  // None if the thread has not been on a CPU within `limit`, or if the kernel refuses the event.
  std::optional<Sample> take(Duration limit) const;
  bool refused() const { return ring_ == nullptr; }

 private:
  Fd event_;
  void* ring_ = nullptr;
};

}  // namespace tracegpu
