// Maps each argument as code, runs none of it, and crashes when told.
#include "cases.h"

#include <fcntl.h>

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[i], O_RDONLY), 0) == MAP_FAILED) return 99;
  }
  wait_for_test();
  write_to(0xc0);
}
