// A thread crashes while another is in the same code, is idle, or is ending the process.
#include "cases.h"

static volatile int arrived;
static int* volatile shared = (int*)&arrived;

FRAME void update_list(int breaks) {
  if (!breaks) arrived = 1;
  while (!breaks || !arrived) continue;
  write_to(0);
}

FRAME void* second_updater(void* unused) {
  update_list(0);
  return unused;
}

FRAME void* keep_reading(void* unused) {
  while (*(volatile int*)shared >= 0) continue;
  return unused;
}

FRAME void destroy_shared(void) {
  shared = NULL;
  pause();
}

int main(int argc, char** argv) {
  start_sleeper();
  if (IS("race")) {
    start(second_updater, NULL);
    update_list(1);
  }
  if (IS("idle-siblings")) write_to(0);
  atexit(destroy_shared);
  if (IS("exit")) start(keep_reading, NULL);
  if (IS("exit-itself")) atexit(abort);
}
