// The last moment of a process that does not crash: it exits with a failing status, or another signal ends it. Nobody
// knows yet whether that will fail a job, and shells see such endings all the time, so they are captured on a budget.
#pragma once

#include "last_words.h"
#include "routine_failures.h"

enum { EXIT_STACK_SIZE = 32 << 10, SIGNAL_UNKILLABLE = 0x40 };

enum ending { ENDING_UNDECIDED, ENDING_CAPTURED, ENDING_SKIPPED };

// The budget that all short-lived programs share.
__u64 short_life_credit;

// Whether the default action for this signal is to end the process.
static __always_inline bool ends_by_default(int signal) {
  enum { SIGCHLD = 17, SIGURG = 23, SIGWINCH = 28 };
  if (BPF_CORE_READ(current_task(), signal, flags) & SIGNAL_UNKILLABLE) return false;
  return !(signal >= SIGCHLD && signal <= SIGURG) && signal != SIGWINCH;
}

// All the threads of a process get one answer.
__noinline int ending_is_captured(void) {
  __u32 pid = current_pid();
  struct tg_process* process = find_process(pid);
  if (!process) return 0;
  if (process->ending == ENDING_UNDECIDED) {
    __u64 now = bpf_ktime_get_ns();
    bool lived_long = now - BPF_CORE_READ(current_task(), group_leader, start_time) > SECONDS;
    bool wanted = lived_long || within_rate(&short_life_credit, now, 50 * MILLISECONDS, 128);
    process->ending = wanted ? ENDING_CAPTURED : ENDING_SKIPPED;
  }
  return process->ending == ENDING_CAPTURED;
}

static __always_inline void describe_limits(struct tg_process* process) {
  process->limits_described_at = bpf_ktime_get_ns();
  write_limits();
  write_descriptor_table(bpf_ktime_get_ns());
}

// The first thread to leave a process that exits with a failing status still finds the others counted.
static __always_inline void describe_limits_at_exit(struct tg_process* process) {
  bool is_known = process->limits_described_at && bpf_ktime_get_ns() - process->limits_described_at < 10 * SECONDS;
  if (!is_known && ending_is_captured()) describe_limits(process);
}

// Called as the current thread exits.
__noinline int capture_failing_exit(void) {
  struct task_struct* task = current_task();
  __u64 registers = registers_address(task);
  if (register_at(registers, REG_SYSCALL) != SYS_EXIT_GROUP || !(register_at(registers, REG_ARG1) & 0xff)) return 0;
  struct tg_process* process = find_process(current_pid());
  // The hook on do_exit comes before the tracepoint, where both are in use.
  if (!process || process->described || process->exit_captured || !ending_is_captured()) return 0;
  process->exit_captured = 1;
  write_routine_failures();
  describe_limits_at_exit(process);
  if (settings.last_words && BPF_CORE_READ(task, mm)) write_last_words(bpf_ktime_get_ns(), 0);
  write_last_moment(EXIT_STACK_SIZE);
  return 0;
}

// The thread that calls exit_group wakes the others, and they can all be gone before it reaches the exit hook. The
// process must stay traced until it has. Called as the current thread passes that hook.
static __always_inline bool exit_caller_is_to_come(struct tg_process* process) {
  __u16 call = register_at(registers_address(current_task()), REG_SYSCALL);
  // An atomic operation must order this before the count of living threads is read. On x86 the addition does.
  if (call == SYS_EXIT_GROUP || call == SYS_EXIT_GROUP_32_BIT) __sync_fetch_and_add(&process->exit_caller_left, 1);
  tg_order_stores();
  return process->awaits_exit_caller && !process->exit_caller_left;
}

// Of a process that joins the trace while it exits, that thread may have left already.
static __always_inline void expect_no_exit_caller(struct task_struct* task) {
  struct tg_process* process = find_process(pid_of(task));
  if (process && BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT) process->exit_caller_left = 1;
}

// On older kernels the address space is already gone at sched_process_exit.
SEC("fentry/do_exit")
int before_exit(void* ctx) {
  capture_exit_from_handler();
  return capture_failing_exit();
}
