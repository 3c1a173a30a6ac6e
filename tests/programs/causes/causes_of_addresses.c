// The ways in which an address goes bad, and others that leave nearly the same fault.
#include "cases.h"

#include <fenv.h>
#include <limits.h>
#include <stdint.h>

enum { MIB = 1 << 20 };

// These keep the compiler from knowing the values.
static volatile long zero;
static int* volatile log_buffer;

FRAME void count_item(long* counts, long item) { counts[item]++; }

FRAME void clear_until_marker(volatile int* next) {
  while (*next != -1) *next++ = 0;
}

typedef int Vector __attribute__((vector_size(16)));

FRAME int sum_vector(const char* data) {
  const Vector loaded = *(const volatile Vector*)data;
  return loaded[0];
}

FRAME long shard_of(long item, long shards) { return item % shards; }

FRAME void read_name(size_t length) {
  char name[16];
  volatile char* volatile next = name;
  for (size_t i = 0; i < length; i++) next[i] = 'n';
}

FRAME void flush_log(void) { *log_buffer = 0; }

// A live buffer of 1 MiB, with a hole before it and 3 MiB after it that were mapped with it.
static char* buffer_with_neighbour(void) {
  char* all = map_pages(6 * MIB / 4096, PROT_READ | PROT_WRITE);
  munmap(all, 2L * MIB);
  return all + 2L * MIB;
}

int main(int argc, char** argv) {
  char* buffer = buffer_with_neighbour();
  char* neighbour = buffer + MIB;
  if (IS("index-into-constant")) {
    mprotect(neighbour, 3L * MIB, PROT_READ);
  } else {
    munmap(neighbour, 3L * MIB);
  }
  if (IS("index-into-freed") || IS("index-into-constant")) count_item((long*)buffer, 3L * MIB / 8 + zero);
  if (IS("index-in-freed")) count_item((long*)neighbour, 2L * MIB / 8 + zero);
  if (IS("negative-index")) count_item((long*)buffer, -50000 + zero);
  if (IS("null-array")) count_item((long*)zero, 1000000 + zero);
  if (IS("long-copy")) memcpy(buffer + 16, calloc(2, MIB), 2L * MIB + zero);
  if (IS("copy-into-freed")) memcpy(neighbour + 16, buffer, 4096 + zero);
  if (IS("endless-loop")) {
    // What a loop runs into must not be something that it could have pointed to.
    if (mmap(neighbour, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) abort();
    clear_until_marker((int*)buffer);
  }
  if (IS("truncated")) write_to((unsigned long)(int)(intptr_t)buffer);
  if (IS("number")) write_to((((unsigned long)buffer - MIB) & 0xffffffffUL) + zero);
  if (IS("text")) write_to(*(const unsigned long*)"checkpoint");
  if (IS("weights")) write_to(0x3f4ccccdbe99999aUL);
  if (IS("smashed-stack")) read_name(64 + zero);
  if (IS("misaligned")) return sum_vector(buffer + 4 + zero);
  if (IS("wild-vector")) return sum_vector((char*)0x1234567890abcde4UL + zero);
  if (IS("zero-divisor")) return (int)shard_of(7, zero);
  if (IS("large-quotient")) return (int)shard_of(LONG_MIN + zero, zero - 1);
  if (IS("wild-free")) free((void*)(0x123456789000UL + zero));
  if (IS("float-trap")) {
    feenableexcept(FE_DIVBYZERO);
    return (int)(1.0 / (double)zero);
  }
  atexit(flush_log);
}
