// Keeps our breakpoints out of CRIU's checkpoints.
//
// A probe is a breakpoint in the process's own copy of a page of code, and CRIU saves such pages. Restored where no
// probe answers, the process would die of SIGTRAP. So when CRIU stops a process, the bytes of the file are put back in
// it, as the kernel does when a probe is removed. Removing the probes would take too long, and blind us to other jobs.
#pragma once

#include <set>

#include "capture/uprobes/uprobes.h"

namespace tracegpu {

class Checkpoints {
 public:
  explicit Checkpoints(const Uprobes& uprobes) : uprobes_(uprobes) {}

  // CRIU has stopped this process, which need not be traced. It has yet to read its memory.
  void begin(Pid pid);
  // Probes again the processes that CRIU has left running.
  void end_finished();

 private:
  struct Cleared {
    std::set<FileVersion> files;
    Time time;
  };

  const Uprobes& uprobes_;
  std::map<Pid, Cleared> cleared_;
};

}  // namespace tracegpu
