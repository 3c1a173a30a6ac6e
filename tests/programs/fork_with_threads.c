// A forked child crashes, and its parent, which has three more threads, exits with 3.
#include "cases.h"

FRAME int spawn_worker(void) {
  const int child = fork();
  if (child == 0) write_to(0x20);
  return child;
}

int main(void) {
  for (int i = 0; i < 3; i++) start_sleeper();
  waitpid(spawn_worker(), NULL, 0);
  return 3;
}
