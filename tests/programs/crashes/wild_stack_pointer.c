// Loads the stack pointer with its argument, and pushes. The handler cannot run: the kernel has nowhere to put its
// frame.
#include "cases.h"

FRAME void push_onto(unsigned long address) { PUSH_ONTO(address); }

int main(int argc, char** argv) {
  handle(SIGSEGV, _exit, 0);
  push_onto(strtoul(argv[argc - 1], NULL, 0));
}
