// Allocates until the OOM killer ends it.
#include "cases.h"

FRAME void grow(void) { memset(map_pages(256, PROT_WRITE), 1, 256 * 4096); }

int main(void) {
  start_sleeper();
  for (int i = 0; i < 512; i++) grow();
}
