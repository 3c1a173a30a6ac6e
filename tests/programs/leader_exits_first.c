// The process outlives its leader, and then crashes.
#include "cases.h"

static pthread_t leader;

FRAME void* outlive(void* unused) {
  pthread_join(leader, NULL);
  wait_for_test();
  write_to(0x50);
  return unused;
}

int main(void) {
  leader = pthread_self();
  start(outlive, NULL);
  pthread_exit(NULL);
}
