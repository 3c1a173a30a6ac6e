// Failures of a forked child, and others that only look like them.
#include "cases.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

FRAME void* hold_lock(void* tid) {
  pthread_mutex_lock(&lock);
  return sleep_for_ever(tid);
}

int main(int argc, char** argv) {
  volatile int holder = 0;
  start(hold_lock, (void*)&holder);
  wait_until_in(&holder, SYS_pause);
  char* pinned = map_pages(2, PROT_READ | PROT_WRITE);
  madvise(pinned, 8192, MADV_DONTFORK);
  if (IS("copied-and-freed")) madvise(pinned, 8192, MADV_DOFORK);

  const int child = fork();
  if (child == 0) {
    if (IS("lock")) pthread_mutex_lock(&lock);
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    while (IS("own-lock")) pthread_mutex_lock(&own);
    if (IS("sleep")) pause();
    if (IS("copied-and-freed")) munmap(pinned, 8192);
    write_to(IS("null") ? 0 : (unsigned long)pinned + 4500);
  }
  if (IS("lock") || IS("own-lock") || IS("sleep")) {
    wait_until_in(&child, IS("sleep") ? SYS_pause : SYS_futex);
    kill(child, SIGKILL);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status != 0;
}
