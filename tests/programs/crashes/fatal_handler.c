// A fault handler that ends the process in the way that the argument names, after many survived faults.
#include "cases.h"

static const char* way;
static sigjmp_buf recovery;
static long worker;

FRAME void survive(int number) { siglongjmp(recovery, number); }

FRAME void on_fault(int number) {
  signal(number, SIG_DFL);
  if (!strcmp(way, "exit")) _exit(0);
  if (!strcmp(way, "exit-thread")) syscall(SYS_exit, 0);
  if (!strcmp(way, "abort")) abort();
  if (!strcmp(way, "fault")) write_to(0x999);
  if (!strcmp(way, "raise")) raise(number);
  if (!strcmp(way, "kill")) {
    kill(getpid(), number);
    pause();
  }
}

FRAME void* work(void* unused) {
  worker = syscall(SYS_gettid);
  handle(SIGSEGV, survive, 0);
  for (volatile int i = 0; i < 2000; i++) {
    if (!sigsetjmp(recovery, 1)) write_to(0x8);
  }
  const int alternate = getenv("SIGNAL_STACK") != NULL;
  if (alternate) use_signal_stack();
  handle(SIGSEGV, on_fault, alternate ? SA_ONSTACK | SA_NODEFER : 0);
  write_to(0x1234);
  return unused;
}

int main(int argc, char** argv) {
  way = argv[argc - 1];
  start_sleeper();
  pthread_join(start(work, NULL), NULL);
  // With no fentry, a kernel before 6.16 wakes this thread before the other has reached the exit hook.
  while (syscall(SYS_tgkill, getpid(), worker, 0) == 0) usleep(1000);
}
