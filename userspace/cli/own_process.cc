#include "cli/own_process.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

namespace tracegpu {

Fd catch_signals() {
  static_cast<void>(signal(SIGPIPE, SIG_IGN));
  static_cast<void>(signal(SIGTTOU, SIG_IGN));
  static_cast<void>(signal(SIGXFSZ, SIG_IGN));
  sigset_t caught;
  sigemptyset(&caught);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD})
    sigaddset(&caught, number);
  pthread_sigmask(SIG_BLOCK, &caught, nullptr);
  return Fd(signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC));
}

void raise_file_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

void tune_allocator() {
  // Events are freed long after they were made, so merging the fast bins misses the cache at every chunk.
  mallopt(M_MXFAST, 0);
}

}  // namespace tracegpu
