// Starts one lasting thread, and when told makes a flood of routine events and crashes.
#include "cases.h"

FRAME void* nothing(void* unused) { return unused; }

FRAME void start_lasting_thread(void) { start_sleeper(); }

int main(int argc, char** argv) {
  start_lasting_thread();
  wait_for_test();
  for (long i = strtol(argv[argc - 1], NULL, 10); i > 0; i--) {
    pthread_join(start(nothing, NULL), NULL);
    munmap(map_pages(1, PROT_READ), 4096);
  }
  write_to(0x40);
}
