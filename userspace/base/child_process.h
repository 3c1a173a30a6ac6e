// A forked child that may never come back: one that waits on a hung mount cannot even be killed.
#pragma once

#include <sys/types.h>

#include <functional>
#include <set>

#include "base/ids.h"

namespace tracegpu {

class ChildProcess {
 public:
  // Runs `body` with no descriptor open but `kept`. The child dies with the thread that made it.
  ChildProcess(const std::set<int>& kept, const std::function<void()>& body);
  // Gives it a second to end, and then abandons it.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  Duration cpu_time() const;
  // Kills it, and does not wait.
  void abandon();

 private:
  pid_t pid_;
};

}  // namespace tracegpu
