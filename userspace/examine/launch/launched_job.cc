#include "examine/launch/launched_job.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace tracegpu {
namespace {

struct Failure {
  bool in_exec = false;
  int error = 0;
};

// What the launcher gave to this process that survives an exec, but that the job would not get through our fork.
class Inheritance {
 public:
  // Blocks every signal, so that none is lost before the relay reads it.
  Inheritance() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask_);
    prctl(PR_GET_PDEATHSIG, &parent_death_signal_);
    const itimerval stopped{};
    for (const int which : kinds_of_timer) setitimer(which, &stopped, &timers_.at(which));
  }

  // A change of user clears the parent-death signal, so this comes after that.
  void hand_down() const {
    if (parent_death_signal_ != 0) prctl(PR_SET_PDEATHSIG, parent_death_signal_);
    if (parent_death_signal_ != 0 && getppid() != parent_) static_cast<void>(raise(parent_death_signal_));
    for (const int which : kinds_of_timer) setitimer(which, &timers_.at(which), nullptr);
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  static constexpr std::array kinds_of_timer{ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};

  sigset_t mask_{};
  pid_t parent_ = getpid();
  int parent_death_signal_ = 0;
  std::array<itimerval, kinds_of_timer.size()> timers_{};
};

[[noreturn]] void run_when_told(const std::vector<std::string>& command, const Caller& caller,
                                const Inheritance& inheritance, int go, int failure) {
  // The caller's limits may leave no room to allocate afterwards.
  const std::vector<char*> arguments = pointers_to(command);
  std::vector<char*> environment = pointers_to(caller.environment);
  char byte = 0;
  if (read(go, &byte, 1) != 1) _exit(number(ExitStatus::cannot_trace));
  Failure failed{act_as(caller), errno};
  if (failed.in_exec) {
    inheritance.hand_down();
    environ = environment.data();  // for execvp's search of PATH
    execvp(arguments[0], arguments.data());
    failed.error = errno;
  }
  write_all(failure, as_bytes(&failed, sizeof(failed)));
  _exit(number(ExitStatus::cannot_execute));
}

// If a standard stream is closed, one of our own files would take its number, and our messages would be written to
// that.
void fill_closed_streams() {
  for (int fd = 0; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) < 0) open_file("/dev/null", O_RDWR).release();
  }
}

// A copy of ours would keep a pipe from its EOF, and a lock from being free, after the job had closed its own.
void let_go_of(const std::vector<int>& inherited) {
  const Fd nothing = open_file("/dev/null", O_RDWR);
  for (const int fd : inherited) {
    if (fd < STDERR_FILENO) dup3(nothing.get(), fd, O_CLOEXEC);
    if (fd > STDERR_FILENO) close(fd);
  }
}

}  // namespace

LaunchedJob::LaunchedJob(const std::vector<std::string>& command, const Caller& caller) : program_(command[0]) {
  std::vector<int> inherited = open_descriptors(Pid{getpid()});
  std::erase_if(inherited, [](int fd) { return fcntl(fd, F_GETFD) != 0; });
  fill_closed_streams();
  Pipe go = make_pipe();
  Pipe failure = make_pipe();
  const Inheritance inheritance;
  const pid_t child = fork();
  if (child < 0) throw Error(ExitStatus::cannot_trace, "cannot fork: " + reason());
  if (child == 0) {
    go.write.reset();
    run_when_told(command, caller, inheritance, go.read.get(), failure.write.get());
  }
  // Were it ignored, the kernel would reap the job and its status would be gone.
  static_cast<void>(signal(SIGCHLD, SIG_DFL));
  let_go_of(inherited);
  pid_ = Pid{child};
  go_ = std::move(go.write);
  failure_ = std::move(failure.read);
}

LaunchedJob::~LaunchedJob() {
  if (!go_) return;
  go_.reset();
  waitpid(number(pid_), nullptr, 0);
}

void LaunchedJob::start() {
  write_all(go_.get(), "!");
  go_.reset();
  const auto failed = read_at<Failure>(read_to_end(failure_.get()).value_or(""), 0);
  failure_.reset();
  if (!failed) return;
  waitpid(number(pid_), nullptr, 0);
  if (!failed->in_exec)
    throw Error(ExitStatus::cannot_trace, "cannot become the user who called sudo: " + reason(failed->error));
  if (failed->error != ENOENT)
    throw Error(ExitStatus::cannot_execute, fmt::format("cannot run {}: {}", program_, reason(failed->error)));
  throw Error(ExitStatus::command_not_found, fmt::format("cannot run {}: command not found", program_));
}

std::optional<int> LaunchedJob::wait_status() {
  int status = 0;
  if (!wait_status_ && waitpid(number(pid_), &status, WNOHANG) > 0) wait_status_ = status;
  return wait_status_;
}

int LaunchedJob::take_stop() const {
  siginfo_t stop{};
  if (wait_status_ || waitid(P_PID, number(pid_), &stop, WSTOPPED | WNOHANG) != 0 || stop.si_pid == 0) return 0;
  return stop.si_status;
}

}  // namespace tracegpu
