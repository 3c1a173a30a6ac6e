// Crash signals. Nobody knows at a fault whether its handler will survive it, so each thread's latest one waits in a
// map, and is written only if the thread ends before it has left the handler. The stack above the fault is intact
// until then, so a survived fault costs no copy.
#pragma once

#include "files.h"
#include "jit.h"
#include "modules.h"
#include "resource_limits.h"
#include "snapshots.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4096);
  __type(key, __u32);
  __type(value, struct tg_fault);
} open_faults SEC(".maps");

static __always_inline bool in_signal_set(int signal, __u64 set) {
  return signal > 0 && signal < 64 && set >> signal & 1;
}

static __always_inline bool is_crash_signal(int signal) {
  return in_signal_set(signal, 1UL << SIGILL | 1UL << SIGTRAP | 1UL << SIGABRT | 1UL << SIGBUS | 1UL << SIGFPE |
                                   1UL << SIGSEGV | 1UL << SIGSYS);
}

static __always_inline bool is_failure_signal(int signal) { return signal == SIGKILL || is_crash_signal(signal); }

static __always_inline bool names_an_address(int code) { return code > 0 && code != SI_KERNEL; }

static __always_inline bool is_exiting_by_call(struct task_struct* task) {
  __u64 call = register_at(registers_address(task), REG_SYSCALL);
  return call == SYS_EXIT || call == SYS_EXIT_GROUP;
}

enum fault_standing { LEFT_BEHIND, AT_FAULT, IN_HANDLER };

// Where a thread of the current process stands with its latest fault. No hook fires when a handler is left by
// siglongjmp, so the signs are the stack pointer, the signal mask and the signal frame.
__noinline int fault_standing(__u64 address, __u32 tid) {
  struct task_struct* task = (struct task_struct*)address;
  struct tg_fault* fault = bpf_map_lookup_elem(&open_faults, &tid);
  if (!fault) return LEFT_BEHIND;
  __u64 fault_pc = fault->registers.words[REG_PC];
  __u64 fault_sp = fault->registers.words[REG_SP];
  __u64 registers = registers_address(task);
  __u64 sp = register_at(registers, REG_SP);
  if (sp == fault_sp && register_at(registers, REG_PC) == fault_pc) return AT_FAULT;

  __u64 top = fault_sp - RED_ZONE;
  __u64 alternate = BPF_CORE_READ(task, sas_ss_sp);
  __u64 alternate_size = BPF_CORE_READ(task, sas_ss_size);
  bool on_alternate = sp - alternate < alternate_size;
  if (on_alternate && fault_sp - alternate >= alternate_size) top = alternate + alternate_size;
  if (sp >= top) return LEFT_BEHIND;

  if (BPF_CORE_READ(current_task(), mm) && !is_32_bit(fault->registers.words[REG_MODE])) {
    // A handler may unblock its signal to raise it again, so the frame decides. The collector unwinds to confirm it.
    return has_signal_frame(sp, top, fault_pc, fault_sp) ? IN_HANDLER : LEFT_BEHIND;
  }
  bool blocked = in_signal_set(fault->signal, BPF_CORE_READ(task, blocked.sig[0]) << 1);
  return blocked || on_alternate ? IN_HANDLER : LEFT_BEHIND;
}

// Makes this signal the current thread's latest fault. Returns 0 if it could not.
__noinline int open_fault(__u64 time, __u64 signal_and_code, __u64 address, __u64 handler, __u64 handler_flags) {
  struct task_struct* task = current_task();
  struct tg_process* process = find_process(current_pid());
  if (!process) return 0;
  __u32 tid = current_tid();
  // It is filled in place, since a chain of calls has 512 bytes of stack in all.
  static const struct tg_fault blank = {};
  bool added = bpf_map_update_elem(&open_faults, &tid, &blank, BPF_ANY) == 0;
  struct tg_fault* fault = added ? bpf_map_lookup_elem(&open_faults, &tid) : 0;
  if (!fault) {
    count_loss(TG_LOST_FAILURE_RECORDS);
    return 0;
  }
  fault->taken_at = time;
  fault->signal = signal_and_code;
  fault->code = signal_and_code >> 32;
  fault->address = address;
  fault->handler = handler;
  fault->handler_flags = handler_flags;
  fault->cpu = bpf_get_smp_processor_id();
  read_trap(fault, task);
  read_registers(&fault->registers, task);
  process->has_faulted = 1;
  process->last_faulted_task = (__u64)task;
  process->last_faulted_tid = tid;
  return 1;
}

static __always_inline void read_code(struct tg_fault* fault) {
  __u64 pc = fault->registers.words[REG_PC];
  // The instructions before the fault show how its address was computed.
  bool has_before =
      bpf_probe_read_user(fault->code_before, TG_CODE_BEFORE_SIZE, (void*)(pc - TG_CODE_BEFORE_SIZE)) == 0;
  fault->code_before_size = has_before ? TG_CODE_BEFORE_SIZE : 0;
  fault->code_size = TG_CODE_SIZE;
  if (bpf_probe_read_user(fault->code_bytes, TG_CODE_SIZE, (void*)pc) == 0) return;
  __u64 size = page_of(pc) + TG_PAGE_SIZE - pc;
  OPAQUE(size);
  fault->code_size = size < TG_CODE_SIZE && bpf_probe_read_user(fault->code_bytes, size, (void*)pc) == 0 ? size : 0;
}

// Writes the current thread's fault if it still stands, and forgets it. Returns the standing.
__noinline int close_fault(void) {
  __u32 tid = current_tid();
  struct tg_fault* fault = bpf_map_lookup_elem(&open_faults, &tid);
  if (!fault) return LEFT_BEHIND;
  int standing = fault_standing((__u64)current_task(), tid);
  if (standing != LEFT_BEHIND) {
    fault->header = header_now(TG_FAULT, current_pid(), tid);
    read_code(fault);
    if (bpf_ringbuf_output(&failures, fault, sizeof(*fault), 0)) count_loss(TG_LOST_FAILURE_RECORDS);
    copy_jit_image(packed_ids(&fault->header), fault->header.time, fault->registers.words[REG_PC]);
    write_thread_state(current_task(), TG_AT_FAULT, fault->header.time, &fault->registers, MAX_COPY);
  }
  bpf_map_delete_elem(&open_faults, &tid);
  return standing;
}

// Whether the thread's earlier fault stands against this signal: one that its handler raised or ran into, or the
// kernel's failure to enter the handler.
static __always_inline bool follows_open_fault(const struct tg_signal_taken* taken) {
  __u32 tid = taken->header.tid;
  struct tg_fault* earlier = bpf_map_lookup_elem(&open_faults, &tid);
  if (!earlier) return false;
  bool new_fault = names_an_address(taken->code);
  // Inside a handler that blocks it, the same fault again would have been fatal.
  bool would_be_blocked = earlier->signal == taken->signal && !(earlier->handler_flags & SA_NODEFER);
  if (new_fault && would_be_blocked && taken->handler != SIG_DFL) return false;
  int standing = fault_standing((__u64)current_task(), tid);
  return standing == IN_HANDLER || (standing == AT_FAULT && !new_fault);
}

// Called as the current thread takes a crash signal.
static __always_inline void note_fault(struct tg_process* process, const struct tg_signal_taken* taken, __u64 flags) {
  bool fatal = taken->handler == SIG_DFL;
  bool follows = process->has_faulted && follows_open_fault(taken);
  if (follows && !fatal) return;
  if (follows) close_fault();
  if (!open_fault(taken->header.time, taken->signal | (__u64)taken->code << 32, taken->address, taken->handler, flags))
    return;
  if (follows) return;
  if (fatal) {
    look_at_siblings(taken->header.time, 0);  // they are about to be killed where they stand
  } else if (within_rate(&process->look_credit, taken->header.time, 5 * SECONDS, 4)) {
    look_at_siblings(taken->header.time, LOOK_STACKS);
  }
}

static __always_inline void describe_dying_process(struct tg_process* process) {
  if (process->described) return;
  process->described = 1;
  write_limits();
  write_modules();
  write_descriptor_table(bpf_ktime_get_ns());
}

// Whether another thread ended the process by calling exit in a fault handler. Its own hook may not have run yet.
static __always_inline bool ended_from_handler(struct tg_process* process) {
  if (!process->has_faulted) return false;
  struct task_struct* task = (struct task_struct*)process->last_faulted_task;
  __u32 tid = process->last_faulted_tid;
  if (tid_of(task) == tid && is_exiting_by_call(task) && fault_standing((__u64)task, tid) == IN_HANDLER) return true;
  return *(volatile __u8*)&process->exited_in_handler;
}

// Called as the current thread takes a signal that ends it: the last moment at which its memory can be read.
static __always_inline void capture_dying_thread(struct tg_process* process, bool took_the_signal) {
  int standing = process->has_faulted ? close_fault() : LEFT_BEHIND;
  if (standing != AT_FAULT) write_last_moment(took_the_signal ? MAX_COPY : thread_share(current_task()));
  describe_dying_process(process);
}

// Called as the current thread exits.
__noinline int capture_exit_from_handler(void) {
  struct task_struct* task = current_task();
  struct tg_process* process = find_process(current_pid());
  if (!process || !process->has_faulted) return 0;
  __u32 tid = current_tid();
  if (!is_exiting_by_call(task) || fault_standing((__u64)task, tid) != IN_HANDLER) {
    bpf_map_delete_elem(&open_faults, &tid);
    return 0;
  }
  if (register_at(registers_address(task), REG_SYSCALL) == SYS_EXIT_GROUP) process->exited_in_handler = 1;
  capture_dying_thread(process, true);
  return 0;
}
