// Writes through a null pointer, in an inlined function.
#include "cases.h"

static inline __attribute__((always_inline)) void store(volatile int* field) { *field = 1; }

FRAME void update(volatile int* record) { store(record + 4); }

int main(int argc, char** argv) { update((int*)argv[argc]); }
