// Thread N is named for its depth, N % 23, and sleeps under that many frames of descend. Then the main one crashes.
#include "cases.h"

static volatile int tids[8192];

FRAME int descend(long depth, void* tid) {
  return depth == 0 ? sleep_for_ever(tid) != NULL : descend(depth - 1, tid) + 1;
}

FRAME void* work(void* index) {
  char name[16];
  snprintf(name, sizeof(name), "%ld", (long)index % 23);
  pthread_setname_np(pthread_self(), name);
  return descend((long)index % 23, (void*)&tids[(long)index]) ? index : NULL;
}

int main(int argc, char** argv) {
  const long count = strtol(argv[argc - 1], NULL, 10);
  for (long i = 1; i < count; i++) start(work, (void*)i);
  for (long i = 1; i < count; i++) wait_until_in(&tids[i], SYS_pause);
  wait_for_test();
  write_to(0x30);
}
