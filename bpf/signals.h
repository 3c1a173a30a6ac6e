// Who sent each signal, and what became of it.
#pragma once

#include "endings.h"
#include "oom.h"

// The kernel passes these in place of a siginfo pointer.
enum { SEND_SIG_NOINFO = 0, SEND_SIG_PRIV = 1 };
enum { CHILD_HAS_STOPPED = 5 };  // CLD_STOPPED

static __always_inline struct signal_info read_signal_info(void* kernel_info) {
  struct signal_info info = {};
  __u64 pointer = as_number(kernel_info);
  if (pointer == SEND_SIG_PRIV) info.code = SI_KERNEL;
  if (pointer > SEND_SIG_PRIV) bpf_probe_read_kernel(&info, sizeof(info), kernel_info);
  return info;
}

static __always_inline bool asks_to_stop(int signal) {
  return in_signal_set(signal, 1UL << SIGHUP | 1UL << SIGINT | 1UL << SIGQUIT | 1UL << SIGTERM);
}

// Timers, profilers and survived faults raise signals by the thousand. Beyond this rate they are only counted.
static __always_inline bool admit_routine_signal(struct tg_process* process, __u32 pid, __u64 now) {
  if (within_rate(&process->signal_credit, now, 5 * MILLISECONDS, 400)) return true;
  count_loss_of(TG_LOST_REPEATED_SIGNALS, pid);
  return false;
}

// The current thread has stopped, and tells its parent or its tracer so. If that is CRIU, the collector must take its
// breakpoints out of the process before they are saved: see capture/uprobes/checkpoints.h.
static __always_inline void note_stop(struct task_struct* tracer) {
  const __u64 criu = 0x75697263;
  __u64 name = 0;
  bpf_core_read(&name, sizeof("criu"), &tracer->comm);
  struct tg_header* record = name == criu ? reserve(FAILURE, sizeof(*record)) : NULL;
  if (!record) return;
  *record = header_now(TG_CHECKPOINT, current_pid(), current_tid());
  bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

SEC("tp_btf/signal_generate")
int BPF_PROG(signal_sent, int signal, void* kernel_info, struct task_struct* target, int to_process, int result) {
  __u32 pid = pid_of(target);
  struct tg_process* process = find_process(pid);
  struct signal_info info = read_signal_info(kernel_info);
  struct tg_header header = {.kind = TG_SIGNAL_SENT, .pid = pid};
  if (signal == SIGCHLD && info.code == CHILD_HAS_STOPPED) note_stop(target);
  if (!process && (info.code > 0 || !(process = find_process(current_pid())))) return 0;
  header.time = bpf_ktime_get_ns();
  header.tid = tid_of(target);

  struct task_struct* sender = current_task();
  // A fault has no sender, and is recorded when the thread takes it.
  if (is_crash_signal(signal) && info.code > 0 && pid == current_pid()) return 0;
  bool failure = signal == SIGKILL || signal == SIGABRT || (is_crash_signal(signal) && process->has_faulted);
  bool is_rare = asks_to_stop(signal) || (BPF_CORE_READ(target, signal, group_exit_code) & 0x7f) == signal;
  if (!failure && !is_rare && !admit_routine_signal(process, pid, header.time)) return 0;

  struct kernel_kill* kill = last_kernel_kill();
  if (kill && signal == SIGKILL && info.code == SI_KERNEL)
    *kill = (struct kernel_kill){header, (__u64)sender, as_number(target)};

  enum lane lane = failure ? FAILURE : LIFECYCLE;
  struct tg_signal_sent* record = reserve_for(pid, lane, sizeof(*record));
  if (!record) return 0;
  record->header = header;
  record->signal = signal;
  record->code = info.code;
  record->result = result;
  record->to_process = to_process;
  record->sender_pid = current_pid();
  record->sender_tid = current_tid();
  record->sender_uid = bpf_get_current_uid_gid();
  record->sender_exiting = BPF_CORE_READ(sender, flags) & PF_EXITING;
  record->sender_syscall = register_at(registers_address(sender), REG_SYSCALL);
  record->resident_pages = signal == SIGKILL || asks_to_stop(signal) ? resident_pages(target) : 0;
  BPF_CORE_READ_INTO(&record->sender_name, sender, comm);
  submit(lane, record);
  return 0;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(signal_taken, int signal, void* kernel_info, struct k_sigaction* action) {
  __u32 pid = current_pid();
  struct tg_process* process = find_process(pid);
  if (!process) return 0;

  // Every thread of a process that is ending takes SIGKILL, whatever ends it: an exit and an exec too.
  if (signal == SIGKILL) {
    int status = BPF_CORE_READ(current_task(), signal, group_exit_code);
    if (is_failure_signal(status & 0x7f) || ended_from_handler(process) || (status & 0x7f && ending_is_captured())) {
      capture_dying_thread(process, false);
    } else if (status) {
      if (!(status & 0x7f)) process->awaits_exit_caller = 1;
      describe_limits_at_exit(process);
    }
    return 0;
  }

  struct signal_info info = read_signal_info(kernel_info);
  struct tg_signal_taken taken = {.header = header_now(TG_SIGNAL_TAKEN, pid, current_tid()),
                                  .signal = signal,
                                  .code = info.code,
                                  .handler = (__u64)BPF_CORE_READ(action, sa.sa_handler)};
  bool crash = is_crash_signal(signal) && taken.handler != SIG_IGN;
  bool fatal = taken.handler == SIG_DFL && (crash || (ends_by_default(signal) && ending_is_captured()));
  if (crash && names_an_address(info.code)) taken.address = untagged(info.address);

  if (fatal || asks_to_stop(signal) || admit_routine_signal(process, 0, taken.header.time)) {
    enum lane lane = fatal ? FAILURE : LIFECYCLE;
    struct tg_signal_taken* record = reserve(lane, sizeof(*record));
    if (record) {
      *record = taken;
      submit(lane, record);
    }
  }
  if (fatal) write_routine_failures();
  if (crash) note_fault(process, &taken, BPF_CORE_READ(action, sa.sa_flags));
  if (fatal) capture_dying_thread(process, true);
  return 0;
}
