// Copies of a thread's registers and stack, taken while its process runs on.
#pragma once

#include "python.h"

enum {
  MIN_THREAD_SHARE = 8 << 10,
  MAX_THREAD_SHARE = 128 << 10,
  FEW_THREADS = 4,
  LOOK_THREADS = 1024,
  LOOK_STACKS = 24,
  LOOK_STACK_SIZE = 16 << 10,
  LOOK_PYTHON_DEPTH = 64,
};

// Where the stack that holds `sp` ends, as far as the kernel can tell. glibc and musl put a thread's descriptor at the
// top of its stack.
static __always_inline __u64 stack_top(struct task_struct* task, __u64 sp) {
  __u64 alternate = BPF_CORE_READ(task, sas_ss_sp);
  __u64 alternate_size = BPF_CORE_READ(task, sas_ss_size);
  if (sp - alternate < alternate_size) return alternate + alternate_size;
  __u64 descriptor = thread_pointer(task);
  if (descriptor > sp) return descriptor;
  __u64 main_stack = BPF_CORE_READ(task, mm, start_stack);
  return main_stack > sp ? main_stack : ~0UL;
}

// Returns a tg_stack_outcome. `task` shares the current address space.
__noinline int copy_stack(__u64 task, __u64 ids, __u64 time, __u64 sp, __u64 limit) {
  if (!limit) return TG_STACK_SKIPPED;
  if (!BPF_CORE_READ(current_task(), mm)) return TG_STACK_GONE;
  // The last eighth of the ring is for crashed threads, and for the records that say what became of the rest.
  if (limit < MAX_COPY && failure_room() < settings.failure_ring_size / 8) return TG_STACK_NO_ROOM;
  __u64 top = stack_top((struct task_struct*)task, sp);
  bool whole = top - sp <= limit;
  if (!copy_pages(FAILURE, ids, time, sp - RED_ZONE, whole ? top : sp + limit)) return TG_STACK_NO_ROOM;
  return whole ? TG_STACK_WHOLE : TG_STACK_CUT;
}

// `registers` is a kernel address.
static __always_inline void write_thread_state(struct task_struct* task, enum tg_moment moment, __u64 time,
                                               const void* registers, __u64 limit) {
  struct tg_header header = {.time = time, .kind = TG_THREAD_STATE, .pid = current_pid(), .tid = tid_of(task)};
  __u64 sp = register_at((__u64)registers, REG_SP);
  int outcome = copy_stack((__u64)task, packed_ids(&header), time, sp, limit);
  if (outcome == TG_STACK_WHOLE || outcome == TG_STACK_CUT) {
    __u32 depth = moment == TG_BESIDE_FAULT ? LOOK_PYTHON_DEPTH : TG_PYTHON_DEPTH;
    write_python_stack(FAILURE, packed_ids(&header), time, thread_pointer(task), depth);
  }

  struct tg_thread_state* record = reserve(FAILURE, sizeof(*record));
  if (!record) return;
  record->header = header;
  record->moment = moment;
  record->stack_outcome = outcome;
  record->state = task_state(task);
  record->on_cpu = bpf_core_field_exists(task->on_cpu) ? BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) : 0;
  BPF_CORE_READ_INTO(&record->name, task, comm);
  bpf_probe_read_kernel(&record->registers, sizeof(record->registers), registers);
  record->registers.words[REG_SYSCALL] = interrupted_call((__u64)registers);
  submit(FAILURE, record);
}

// The threads of a process share three quarters of the ring.
static __always_inline __u64 thread_share(struct task_struct* task) {
  __u64 threads = BPF_CORE_READ(task, signal, nr_threads);
  __u64 share = settings.failure_ring_size / 4 * 3 / (threads ? threads : 1);
  if (share < MIN_THREAD_SHARE) return MIN_THREAD_SHARE;
  return share > MAX_THREAD_SHARE ? MAX_THREAD_SHARE : share;
}

__noinline int write_last_moment(__u64 limit) {
  struct task_struct* task = current_task();
  __u64 registers = registers_address(task);
  struct tg_header header = header_now(TG_THREAD_STATE, current_pid(), current_tid());
  // A mutex names its owner. That shows whether a forked child waits for a thread that stayed in its parent.
  if (interrupted_call(registers) == SYS_FUTEX && BPF_CORE_READ(task, signal, nr_threads) <= FEW_THREADS) {
    __u64 futex = register_at(registers, REG_ARG1);
    copy_pages(FAILURE, packed_ids(&header), header.time, futex, futex + 1);
  }
  write_thread_state(task, TG_AT_END, header.time, (void*)registers, limit);
  return 0;
}

// The current thread has been told of a sticky CUDA error. `registers` is a kernel address.
__noinline int write_cuda_error_stack(__u64 registers) {
  struct tg_process* process = find_process(current_pid());
  __u64 now = bpf_ktime_get_ns();
  if (!process || !within_rate(&process->cuda_credit, now, SECONDS, 32)) return 0;
  write_thread_state(current_task(), TG_AT_CUDA_ERROR, now, (void*)registers, MAX_COPY);
  return 0;
}

// Returns how many stacks may still be copied.
__noinline int look_at_sibling(__u64 address, __u64 time, int stacks_left) {
  struct task_struct* task = (struct task_struct*)address;
  if (task == current_task() || BPF_CORE_READ(task, flags) & PF_EXITING) return stacks_left;
  // With too many to copy, those that are about to run are the ones that will have moved by the end.
  bool wanted = task_state(task) == 0 || BPF_CORE_READ(task, signal, nr_threads) <= LOOK_STACKS;
  bool copy = wanted && stacks_left > 0;
  write_thread_state(task, TG_BESIDE_FAULT, time, (void*)registers_address(task), copy ? LOOK_STACK_SIZE : 0);
  return stacks_left - copy;
}

// Interrupts are off here, so this is a bounded look. Each thread copies its whole stack itself, if the process dies.
__noinline int look_at_siblings(__u64 time, int stacks_left) {
  struct task_struct* task = current_task();
  struct signal_struct* group = BPF_CORE_READ(task, signal);
  __u64 head = (__u64)group + bpf_core_field_offset(group->thread_head);
  __u64 node = read_kernel_word(head);
  for (int i = 0; i < LOOK_THREADS && node != head && node; i++, node = read_kernel_word(node)) {
    stacks_left = look_at_sibling(node - bpf_core_field_offset(task->thread_node), time, stacks_left);
  }
  return 0;
}
