// Looks at living processes, with no ptrace and no stop.
#pragma once

#include <atomic>
#include <future>
#include <map>

#include "capture/kernel/kernel_programs.h"
#include "timeline/look.h"
#include "timeline/raw_stack.h"

namespace tracegpu {

// A process to look at, with what only the collector knows of it.
struct LookTarget {
  Pid pid{};
  std::vector<tg_task_found> tasks;  // never empty
  std::shared_ptr<const CodeMap> code;
  std::shared_ptr<const tg_interpreter> interpreter;
  bool without_messages = false;  // of exceptions
  bool lacks_threads = false;     // /proc has some that are not in `tasks`
  std::uint64_t nccl_calls = 0;   // as a `Reading` has them
  RegisterReader refresh_registers;

  bool uses_cuda() const;
};

// The looks that were taken together.
struct JobLook {
  std::map<Pid, Look> processes;
};

// Each process is read on a thread of its own. One that stops answering is left behind with what it has read so far,
// and that process is not read again until it has come back. One thread at a time may call this.
class Looker {
 public:
  // Each thread's readings continue those in `earlier`. The outside of the job is searched only if `thorough`.
  JobLook look(const std::vector<LookTarget>& targets, const JobLook& earlier, bool thorough);
  // From then on no look waits for a process. Any thread may call it.
  void give_up_at(Time time) { deadline_ = std::min(deadline_.load(), time); }

 private:
  std::map<Pid, std::shared_future<void>> stuck_;
  std::atomic<Time> deadline_ = Time::max();
};

// A thread's time on a CPU and in the queue for one, and its count of turns, as a reading with nothing else in it. It
// never blocks.
Reading read_schedule(Pid pid, Tid tid);

}  // namespace tracegpu
