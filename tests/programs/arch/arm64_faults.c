// Fails in one of the ways that are particular to arm64. It is built to sign its return addresses.
#include "cases.h"

FRAME int leaf(const volatile int* place) { return *place; }
FRAME int middle(const volatile int* place) { return leaf(place) + 1; }
FRAME long element(const volatile long* array, long index) { return array[index]; }

// It faults as it saves its link register, which the unwind table does not yet say that it has.
FRAME int deeper(int depth) { return depth < 0 ? 0 : deeper(depth + 1) + 1; }

FRAME void overwrite_return_address(void) {
  volatile unsigned long* record = __builtin_frame_address(0);
  getppid();
  record[1] = 0x4141414140;
}

int main(int argc, char** argv) {
  const size_t page = getpagesize();
  char* pages = map_pages(3, PROT_READ | PROT_WRITE);
  munmap(pages + page, page);
  if (IS("leaf")) return middle(NULL);
  if (IS("prologue")) return deeper(0);
  if (IS("tagged")) write_to(0x2aUL << 56 | (unsigned long)(pages + page + 8));
  if (IS("index")) return (int)element((long*)pages, (long)page / 8 + 2);
  if (IS("smashed")) overwrite_return_address();
  if (IS("trap")) __builtin_trap();
  if (IS("divide")) DIVIDE_BY_ZERO();
  if (IS("sve")) __asm__ volatile(".inst 0x2518e3e0");  // ptrue p0.b
  if (IS("atomic")) __asm__ volatile("ldaxr x1, [%0]" : : "r"(pages + 15) : "x1");
  return 0;
}
