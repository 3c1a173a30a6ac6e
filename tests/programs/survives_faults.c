// Survives its own faults in each of the usual ways, as a JVM does, and then fails for a reason of its own.
#include "cases.h"

static sigjmp_buf recovery;
static char* page;

FRAME void jump_out(int number) { siglongjmp(recovery, number); }

FRAME void unprotect(int number) { mprotect(page, 4096, number ? PROT_WRITE : PROT_NONE); }

// Its frame spans the last signal frame and leaves that intact, so the thread looks as if it were in the handler.
FRAME void fail_from_deep_frame(const char* way) {
  volatile char unused[1 << 15];
  unused[0] = 0;
  if (!strcmp(way, "crash")) write_to(0x777);
  _exit(1 + unused[0]);
}

int main(int argc, char** argv) {
  page = map_pages(1, PROT_NONE);
  start_sleeper();
  handle(SIGSEGV, unprotect, 0);
  for (int i = 0; i < 3000; i++) {
    unprotect(0);
    write_to((unsigned long)page);
  }
  handle(SIGSEGV, jump_out, SA_NODEFER);
  for (volatile int i = 0; i < 3000; i++) {
    if (!sigsetjmp(recovery, 0)) write_to(0x8);
  }
  signal(SIGSEGV, SIG_DFL);
  fail_from_deep_frame(argv[argc - 1]);
}
