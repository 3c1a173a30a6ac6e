// The build ids of a dying process's files, read from its memory, for the files that are gone by report time.
// perf could give them, but asking it to makes the kernel parse each file that anyone on the host maps.
#pragma once

#include "rings.h"

enum {
  AT_PHDR = 3,
  AT_PHNUM = 5,
  PT_DYNAMIC = 2,
  PT_PHDR = 6,
  DT_DEBUG = 21,
  PHDR_SIZE = 56,
  PHDR_VADDR = 16,
  R_DEBUG_MAP = 8,
  LINK_MAP_NEXT = 24,
  ELF_MAGIC = 0x464c457f,
  MAX_MODULES = 64,
};

__noinline int write_module(__u64 address) {
  if ((__u32)read_user_word(address) != ELF_MAGIC) return 0;
  struct tg_module* record = reserve(FAILURE, sizeof(*record));
  if (!record) return 0;
  record->header = header_now(TG_MODULE, current_pid(), current_tid());
  record->address = address;
  bpf_probe_read_user(record->head, sizeof(record->head), (void*)address);
  submit(FAILURE, record);
  return 0;
}

static __always_inline __u64 auxiliary_value(__u64 type) {
  struct mm_struct* mm = BPF_CORE_READ(current_task(), mm);
  __u64 entry = (__u64)mm + bpf_core_field_offset(mm->saved_auxv);
  for (int i = 0; i < 16; i++, entry += 16) {
    if (read_kernel_word(entry) == type) return read_kernel_word(entry + 8);
  }
  return 0;
}

// Follows the dynamic section's DT_DEBUG to the dynamic linker's list of loaded files.
__noinline int write_libraries(__u64 dynamic) {
  for (int i = 0; i < 64 && read_user_word(dynamic) != DT_DEBUG; i++) dynamic += 16;
  if (read_user_word(dynamic) != DT_DEBUG) return 0;
  __u64 link = read_user_word(read_user_word(dynamic + 8) + R_DEBUG_MAP);
  for (int i = 0; i < MAX_MODULES && link; i++) {
    link = read_user_word(link + LINK_MAP_NEXT);
    write_module(read_user_word(link));
  }
  return 0;
}

__noinline int write_modules_of(__u64 headers, __u64 count) {
  write_module(page_of(headers));
  // PT_PHDR, which a dynamic program has, comes first.
  if ((__u32)read_user_word(headers) != PT_PHDR) return 0;
  __u64 bias = headers - read_user_word(headers + PHDR_VADDR);
  for (int i = 0; i < 16 && i < count; i++, headers += PHDR_SIZE) {
    if ((__u32)read_user_word(headers) == PT_DYNAMIC)
      return write_libraries(bias + read_user_word(headers + PHDR_VADDR));
  }
  return 0;
}

__noinline int write_modules(void) { return write_modules_of(auxiliary_value(AT_PHDR), auxiliary_value(AT_PHNUM)); }
