#include "cli/job.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/bytes.h"
#include "base/error.h"

namespace tracegpu {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct Failure {
  bool in_exec = false;
  int error = 0;
};

[[noreturn]] void run_when_told(std::vector<std::string> command, std::vector<std::string> variables, const User& user,
                                int go, int failure) {
  char byte = 0;
  if (read(go, &byte, 1) != 1) _exit(number(ExitStatus::cannot_trace));
  Failure failed{!user.through_sudo || become(user.uid, user.gid, user.groups), errno};
  if (failed.in_exec) {
    std::vector<char*> environment = pointers_to(variables);
    environ = environment.data();  // for execvp's search of PATH
    execvp(command[0].c_str(), pointers_to(command).data());
    failed.error = errno;
  }
  write_all(failure, as_bytes(&failed, sizeof(failed)));
  _exit(number(ExitStatus::cannot_execute));
}

}  // namespace

Job::Job(const std::vector<std::string>& command, std::vector<std::string> variables, const User& user)
    : program_(command[0]) {
  Pipe go = make_pipe();
  Pipe failure = make_pipe();
  const pid_t child = fork();
  if (child < 0) throw Error(ExitStatus::cannot_trace, "cannot fork: " + reason());
  if (child == 0) {
    go.write.reset();
    run_when_told(command, std::move(variables), user, go.read.get(), failure.write.get());
  }
  // Were it ignored, the kernel would reap the job and its status would be gone.
  static_cast<void>(signal(SIGCHLD, SIG_DFL));
  pid_ = Pid{child};
  go_ = std::move(go.write);
  failure_ = std::move(failure.read);
}

Job::~Job() {
  if (!go_) return;
  go_.reset();
  waitpid(number(pid_), nullptr, 0);
}

void Job::start() {
  write_all(go_.get(), "!");
  go_.reset();
  const auto failed = read_at<Failure>(read_to_end(failure_.get()).value_or(""), 0);
  if (!failed) return;
  waitpid(number(pid_), nullptr, 0);
  if (!failed->in_exec)
    throw Error(ExitStatus::cannot_trace, "cannot become the user who called sudo: " + reason(failed->error));
  if (failed->error != ENOENT)
    throw Error(ExitStatus::cannot_execute, fmt::format("cannot run {}: {}", program_, reason(failed->error)));
  throw Error(ExitStatus::command_not_found, fmt::format("cannot run {}: command not found", program_));
}

void Job::send(int signal) const {
  if (!status_) kill(number(pid_), signal);
}

std::optional<int> Job::status() {
  int status = 0;
  if (!status_ && waitpid(number(pid_), &status, WNOHANG) > 0) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return status_;
}

}  // namespace tracegpu
