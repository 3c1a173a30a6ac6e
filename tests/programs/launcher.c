// Kills the remaining ranks when one of them crashes.
#include "cases.h"

int main(void) {
  int ranks[3];
  for (int i = 0; i < 3; i++) {
    ranks[i] = fork();
    if (ranks[i] == 0 && i == 2) write_to(0x60);
    if (ranks[i] == 0) sleep_for_ever(NULL);
  }
  waitpid(ranks[2], NULL, 0);
  for (int i = 0; i < 2; i++) {
    kill(ranks[i], SIGKILL);
    waitpid(ranks[i], NULL, 0);
  }
  return 1;
}
