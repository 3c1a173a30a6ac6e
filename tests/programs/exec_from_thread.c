// A second thread replaces the program, after the leader has gone.
#include "cases.h"

static pthread_t leader;

FRAME void* replace(void* arguments) {
  pthread_join(leader, NULL);
  execv(*(char**)arguments, arguments);
  return NULL;
}

int main(int argc, char** argv) {
  leader = pthread_self();
  start_sleeper();
  start(replace, argv + argc - 1);
  pthread_exit(NULL);
}
