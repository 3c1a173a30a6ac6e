// The command of `trace-gpu -- COMMAND`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/handles.h"
#include "base/ids.h"
#include "cli/invoking_user.h"

namespace tracegpu {

// It is forked before the collector exists, so it inherits nothing of it, and waits until it is traced. It stays in
// our process group, so the terminal treats it as it would without us.
class Job {
 public:
  Job(const std::vector<std::string>& command, std::vector<std::string> variables, const User& user);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  Pid pid() const { return pid_; }
  // Throws if the command cannot be executed.
  void start();
  void send(int signal) const;
  // The shell's view of how it ended: its exit status, or 128 plus its signal. None while it runs.
  std::optional<int> status();

 private:
  std::string program_;
  Pid pid_{};
  Fd go_;
  Fd failure_;
  std::optional<int> status_;
};

}  // namespace tracegpu
