// Bad addresses, and others that only look like them.
#include "cases.h"

#include <dlfcn.h>

FRAME int large_frame(int index) {
  volatile char table[9 << 20];
  table[0] = 1;
  return table[index];
}

int main(int argc, char** argv) {
  char* pages = map_pages(3, PROT_READ | PROT_WRITE);
  if (IS("constant")) write_to((unsigned long)"constant");
  if (IS("large-frame")) return large_frame(0);
  if (IS("wild")) write_to(0x123456789000);
  if (IS("wild-stack-pointer")) PUSH_ONTO(0x500000000UL);
  if (IS("guard-page")) {
    mprotect(pages, 4096, PROT_NONE);
    write_to((unsigned long)pages + 4092);
  }
  if (IS("overrun-into-a-hole")) {
    munmap(pages, 3 * 4096L);
    write_to((unsigned long)mmap(pages, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) +
             4096);
  }
  if (IS("freed-data-called")) {
    munmap(pages, 3 * 4096L);
    ((void (*)(void))(pages + 5000))();
  }
  void* library = dlopen("libzstd.so.1", RTLD_NOW);
  unsigned (*version)(void) = (unsigned (*)(void))dlsym(library, "ZSTD_versionNumber");
  dlclose(library);
  return (int)version();
}
