// The changes to an address space that perf's mapping records leave out. Each is recorded before it takes effect, so
// that it sorts ahead of the next mapping of the same range.
#pragma once

#include "modules.h"
#include "python.h"

enum { MADV_DONTFORK = 10, MADV_DOFORK = 11, PROT_EXEC = 4, MAP_FIXED = 0x10, MAP_ANONYMOUS = 0x20 };

// Each level of an import takes six frames.
enum { LOAD_PYTHON_DEPTH = 64 };

static __always_inline __u64 round_to_pages(__u64 size) {
  return (size + settings.page_size - 1) & -(__u64)settings.page_size;
}

// The dynamic linker maps a library's code into the room that it has reserved for the whole file. In a Python process,
// the stack at that moment says which line loaded the library.
__noinline int note_library_load(__u64 registers) {
  __u64 flags = register_at(registers, REG_ARG4);
  if (!(register_at(registers, REG_ARG3) & PROT_EXEC) || (flags & (MAP_FIXED | MAP_ANONYMOUS)) != MAP_FIXED) return 0;
  struct tg_header header = header_now(TG_MEMORY_CALL, current_pid(), current_tid());
  struct tg_process* process = find_process(header.pid);
  if (!process || !interpreter_of(header.pid) || !within_rate(&process->stack_credit, header.time, MILLISECONDS, 256))
    return 0;
  write_python_stack(ROUTINE, packed_ids(&header), header.time, thread_pointer(current_task()), LOAD_PYTHON_DEPTH);
  struct tg_memory_call* record = reserve(ROUTINE, sizeof(*record));
  if (!record) return 0;
  record->header = header;
  record->call = TG_LOAD_CODE;
  record->start = register_at(registers, REG_ARG1);
  record->length = round_to_pages(register_at(registers, REG_ARG2));
  read_short_stack(&record->stack, registers);
  submit(ROUTINE, record);
  return 0;
}

// The Python stack says which line freed the memory. A training loop unmaps dozens of times a second, so this is on a
// budget. The dynamic linker's own unmappings, among which is each dlclose, are rare and exempt.
__noinline int write_unmapping_line(__u64 ids, __u64 time, __u64 pc) {
  enum { AT_BASE = 7, LINKER_CODE_SIZE = 256 << 10 };
  struct tg_process* process = find_process(ids >> 32);
  if (!process || !interpreter_of(ids >> 32)) return 0;
  bool by_linker = pc - auxiliary_value(AT_BASE) < LINKER_CODE_SIZE;
  if (!by_linker && !within_rate(&process->unmapping_credit, time, 200 * MILLISECONDS, 64)) return 0;
  return write_python_stack(ROUTINE, ids, time, thread_pointer(current_task()), PY_FRAME_BLOCK);
}

__noinline int note_memory_call(void) {
  __u32 pid = current_pid();
  struct tg_process* process = find_process(pid);
  if (!process) return 0;
  process->mapped_in_round = collector_round;
  struct task_struct* task = current_task();
  __u64 registers = registers_address(task);
  __u64 number = register_at(registers, REG_SYSCALL);
  if (number == SYS_MMAP) return note_library_load(registers);
  if (number != SYS_MUNMAP && number != SYS_MREMAP && number != SYS_BRK && number != SYS_MADVISE) return 0;
  if (is_32_bit(register_at(registers, REG_MODE))) return 0;

  __u64 start = untagged(register_at(registers, REG_ARG1));
  __u64 length = round_to_pages(register_at(registers, REG_ARG2));
  __u64 call = number == SYS_MUNMAP ? TG_MUNMAP : TG_MREMAP;
  if (number == SYS_BRK) {
    __u64 end = round_to_pages(BPF_CORE_READ(task, mm, brk));
    if (start < BPF_CORE_READ(task, mm, start_brk) || start >= end) return 0;
    call = TG_BRK;
    start = round_to_pages(start);
    length = end - start;
  } else if (number == SYS_MADVISE) {
    __u32 advice = register_at(registers, REG_ARG3);
    if (advice != MADV_DONTFORK && advice != MADV_DOFORK) return 0;
    call = advice == MADV_DONTFORK ? TG_DONTFORK : TG_DOFORK;
  }
  if (start != round_to_pages(start) || length == 0 || start + length < start || (start + length) >> 56) return 0;

  struct tg_header header = header_now(TG_MEMORY_CALL, pid, current_tid());
  struct tg_memory_call* record;
  if (within_rate(&process->stack_credit, header.time, MILLISECONDS, 256)) {
    if (number == SYS_MUNMAP) write_unmapping_line(packed_ids(&header), header.time, register_at(registers, REG_PC));
    record = reserve(ROUTINE, sizeof(*record));
    if (!record) return 0;
    read_short_stack(&record->stack, registers);
  } else {
    record = reserve(ROUTINE, __builtin_offsetof(struct tg_memory_call, stack));
    if (!record) return 0;
  }
  record->header = header;
  record->call = call;
  record->start = start;
  record->length = length;
  submit(ROUTINE, record);
  return 0;
}

// munmap takes this lock for writing, and may then downgrade it, which fires this again.
SEC("tp_btf/mmap_lock_acquire_returned")
int BPF_PROG(address_space_locked, void* memory, void* second, void* third) {
  // Older kernels pass a cgroup's path before the flag.
  __u64 flag = as_number(second);
  bool write = flag > 1 ? as_number(third) : flag;
  return write ? note_memory_call() : 0;
}

SEC("fentry/" TG_SYSCALL_PREFIX "mmap")
int before_mmap(void* ctx) { return note_memory_call(); }

SEC("fentry/" TG_SYSCALL_PREFIX "munmap")
int before_munmap(void* ctx) { return note_memory_call(); }

SEC("fentry/" TG_SYSCALL_PREFIX "mremap")
int before_mremap(void* ctx) { return note_memory_call(); }

SEC("fentry/" TG_SYSCALL_PREFIX "mprotect")
int before_mprotect(void* ctx) { return note_memory_call(); }

SEC("fentry/" TG_SYSCALL_PREFIX "brk")
int before_brk(void* ctx) { return note_memory_call(); }

SEC("fentry/" TG_SYSCALL_PREFIX "madvise")
int before_madvise(void* ctx) { return note_memory_call(); }
