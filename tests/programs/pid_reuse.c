// Three children in turn have one pid. The first frees a page and ends well. The second touches that address, which it
// never had, and the third crashes elsewhere.
#include "cases.h"

#include <linux/sched.h>

enum { PID = 4000, PAGE = 0x10000000 };

FRAME void frees(void) {
  munmap(mmap((void*)PAGE, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), 4096);
}
FRAME void second(void) { write_to(PAGE); }
FRAME void third(void) { write_to(0x80); }

FRAME void run_as_pid(void (*life)(void)) {
  pid_t pid = PID;
  struct clone_args arguments = {.exit_signal = SIGCHLD, .set_tid = (unsigned long)&pid, .set_tid_size = 1};
  const long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
  if (child == 0) {
    life();
    _exit(0);
  }
  if (waitpid(PID, NULL, 0) != PID) exit(99);
}

int main(void) {
  run_as_pid(frees);
  run_as_pid(second);
  run_as_pid(third);
}
