// The lives of threads and processes, and how they join the traced set.
#pragma once

#include "endings.h"
#include "probes/cuda_records.h"

enum {
  FORK_STACK_SIZE = 2 * TG_PAGE_SIZE,
  FORK_PYTHON_DEPTH = 64,
  THREAD_PYTHON_DEPTH = 16,
  ARGUMENTS_SIZE = TG_PAGE_SIZE,
  ENVIRONMENT_SIZE = 32 * TG_PAGE_SIZE,
};

SEC("tp_btf/sched_process_fork")
int BPF_PROG(task_created, struct task_struct* creator, struct task_struct* child) {
  __u32 pid = current_pid();
  bool creator_traced = find_process(pid);
  if (!creator_traced && !settings.cgroup_id) return 0;
  bool is_thread = child->tgid == creator->tgid;
  // clone3 can start a child in any cgroup.
  bool wanted = settings.cgroup_id && !is_thread ? in_traced_cgroup(as_number(child)) : creator_traced;
  if (!wanted || (!is_thread && !start_tracing(pid_of(child)))) return 0;

  struct tg_header header = header_now(TG_TASK_CREATED, pid, current_tid());
  if (!is_thread && creator_traced) {
    // A fork is dear enough to afford a deeper stack.
    __u64 sp = register_at(registers_address(creator), REG_SP);
    __u64 top = stack_top(creator, sp);
    if (top - sp > TG_SHORT_STACK_SIZE) {
      __u64 end = top - sp < FORK_STACK_SIZE ? top : sp + FORK_STACK_SIZE;
      copy_pages(ROUTINE, packed_ids(&header), header.time, sp + TG_SHORT_STACK_SIZE, end);
    }
  }
  if (creator_traced && interpreter_of(pid)) {
    if (!is_thread) inherit_interpreter(pid, pid_of(child));
    write_python_stack(ROUTINE, packed_ids(&header), header.time, thread_pointer(creator),
                       is_thread ? THREAD_PYTHON_DEPTH : FORK_PYTHON_DEPTH);
  }
  struct tg_task_created* record = reserve(is_thread ? ROUTINE : LIFECYCLE, sizeof(*record));
  if (!record) return 0;
  record->header = header;
  describe_task(&record->task, child);
  record->shares_memory = child->mm == creator->mm;
  record->creator_threads = creator->signal->live.counter;
  record->stack.size = 0;
  if (creator_traced) read_short_stack(&record->stack, registers_address(creator));
  submit(ROUTINE, record);
  return 0;
}

// By the time that the collector could ask /proc, a short-lived process has gone.
static __always_inline void name_cgroup(struct tg_exec* out, struct task_struct* task) {
  struct cgroup* group = BPF_CORE_READ(task, cgroups, dfl_cgrp);
  out->cgroup_depth = 0;
#pragma unroll
  for (int i = 0; i < TG_CGROUP_NAMES; i++) {
    struct cgroup* parent = BPF_CORE_READ(group, self.parent, cgroup);
    if (!parent) return;
    bpf_probe_read_kernel_str(out->cgroup[i], TG_CGROUP_NAME_SIZE, BPF_CORE_READ(group, kn, name));
    out->cgroup_depth = i + 1;
    group = parent;
  }
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(program_started, struct task_struct* task, int old_tid, struct linux_binprm* program) {
  __u32 pid = current_pid();
  struct tg_process* process = find_process(pid);
  if (!process) return 0;
  struct tg_header header = header_now(TG_EXEC, pid, pid);
  if (process->has_faulted) bpf_map_delete_elem(&open_faults, &header.tid);
  process->has_faulted = 0;
  process->has_execed = 1;
  process->mapped_in_round = collector_round;
  forget_jit_lists(pid);
  forget_interpreter(pid);
  recognize_interpreter(pid);

  __u64 start = task->mm->arg_start;
  __u64 middle = task->mm->arg_end;
  __u64 end = task->mm->env_end;
  // Launchers append their variables, so of a huge environment the end is kept.
  __u64 tail = end - middle > ENVIRONMENT_SIZE ? end - ENVIRONMENT_SIZE : middle;
  if (tail - start <= ARGUMENTS_SIZE) {
    tail = start;
  } else {
    copy_pages(LIFECYCLE, packed_ids(&header), header.time, start, start + ARGUMENTS_SIZE);
  }
  copy_pages(LIFECYCLE, packed_ids(&header), header.time, tail, end);

  struct tg_exec* record = reserve(LIFECYCLE, sizeof(*record));
  if (!record) return 0;
  record->header = header;
  record->uid = bpf_get_current_uid_gid();
  record->mount_namespace = mount_namespace_of(task);
  record->arguments_start = start;
  record->arguments_end = middle;
  record->environment_end = end;
  bpf_get_current_comm(record->name, sizeof(record->name));
  bpf_probe_read_kernel_str(record->path, sizeof(record->path), BPF_CORE_READ(program, filename));
  record->privileged = BPF_CORE_READ_BITFIELD_PROBED(program, secureexec);
  name_cgroup(record, task);
  // The collector must reach the new program's files before a short life is over.
  submit_and_wake(record);
  return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(task_renamed, struct task_struct* task, const char* name) {
  __u32 pid = pid_of(task);
  if (!find_process(pid)) return 0;
  __u64 registers = registers_address(current_task());
  if (register_at(registers, REG_SYSCALL) == SYS_PRCTL && register_at(registers, REG_ARG3) == TG_CUDA_STACK_REQUEST) {
    write_cuda_error_stack(registers);
    return 0;
  }
  struct tg_rename* record = reserve(ROUTINE, sizeof(*record));
  if (!record) return 0;
  record->header = header_now(TG_RENAME, pid, tid_of(task));
  bpf_probe_read_kernel_str(record->name, sizeof(record->name), name);
  submit(ROUTINE, record);
  return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(task_exited, struct task_struct* task) {
  __u32 pid = current_pid();
  struct tg_process* process = find_process(pid);
  if (!process) return 0;
  if (process->has_faulted) capture_exit_from_handler();
  capture_failing_exit();
  forget_routine_failures();
  bool holds_files = process->has_execed;
  bool captured = process->described;

  // A process ends with its last thread, which need not be the leader.
  struct signal_struct* group = task->signal;
  bool last = !exit_caller_is_to_come(process) && group->live.counter == 0 && stop_tracing(pid);
  if (last) {
    forget_interpreter(pid);
    forget_jit_lists(pid);
  }
  __u32 status = task->exit_code;
  if (last) status = group->flags & SIGNAL_GROUP_EXIT ? group->group_exit_code : task->group_leader->exit_code;

  enum lane lane = LIFECYCLE;
  if (last && (captured || is_failure_signal(status & 0x7f))) lane = FAILURE;
  struct tg_exit* record = reserve_for(pid, lane, sizeof(*record));
  if (!record) return 0;
  record->header = header_now(last ? TG_PROCESS_EXIT : TG_THREAD_EXIT, pid, current_tid());
  record->wait_status = status;
  BPF_CORE_READ_INTO(&record->name, task, group_leader, comm);
  if (last && holds_files) {
    submit_and_wake(record);  // a file that the collector holds blocks an unmount
  } else {
    submit(lane, record);
  }
  return 0;
}

// Loaded only when a cgroup is traced. A move in a version 1 hierarchy fires this too, and changes nothing.
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(task_moved, struct cgroup* destination, const char* path, struct task_struct* task) {
  __u32 pid = pid_of(task);
  bool inside = in_traced_cgroup(as_number(task));
  if (inside == (find_process(pid) != NULL) || !(inside ? start_tracing(pid) : stop_tracing(pid))) return 0;
  expect_no_exit_caller(task);
  if (!inside) {
    forget_interpreter(pid);
    forget_jit_lists(pid);
  }
  struct tg_task_found* record = reserve_for(pid, LIFECYCLE, sizeof(*record));
  if (!record) return 0;
  record->header = header_now(inside ? TG_CGROUP_ENTERED : TG_CGROUP_LEFT, pid, pid);
  describe_task(&record->task, BPF_CORE_READ(task, group_leader));
  submit_and_wake(record);
  return 0;
}

// Lists the threads of traced processes, and adopts each process that belongs with them. The collector repeats it
// until a pass adopts nothing; from its adoption on, a process's children join at their fork.
SEC("iter/task")
int scan_tasks(struct bpf_iter__task* ctx) {
  struct task_struct* task = ctx->task;
  if (!task || task->flags & PF_KTHREAD) return 0;
  learn_registers_offset(task);
  if (task->flags & PF_EXITING) return 0;

  struct tg_task_found record = {.header = header_now(TG_TASK_FOUND, pid_of(task), tid_of(task))};
  if (!find_process(record.header.pid)) {
    bool belongs =
        settings.cgroup_id ? is_of_traced_cgroup(task) : find_process(pid_of(BPF_CORE_READ(task, real_parent))) != NULL;
    if (!belongs || !start_tracing(record.header.pid)) return 0;
    // If it passed its exit hook meanwhile, nothing else would take it out again.
    if (BPF_CORE_READ(task, signal, live.counter) == 0) {
      stop_tracing(record.header.pid);
      return 0;
    }
    record.adopted = 1;
  }
  expect_no_exit_caller(task);
  describe_task(&record.task, task);
  record.state = task_state(task);
  // The scheduler has a clock of its own, and the time at which the collector got its CPU is close to that clock's now.
  if (bpf_core_field_exists(task->sched_info)) {
    struct task_struct* collector = current_task();
    record.off_cpu_ns =
        BPF_CORE_READ(collector, sched_info.last_arrival) - BPF_CORE_READ(task, sched_info.last_arrival);
  }
  read_registers(&record.registers, task);
  record.registers_address = registers_address(task);
  // When the record does not fit, the kernel runs this again for the same task, which must then be adopted again.
  if (bpf_seq_write(ctx->meta->seq, &record, sizeof(record)) != 0 && record.adopted) stop_tracing(record.header.pid);
  return 0;
}

// /proc shows a blocked thread's call, but not the frame pointer that its stack is unwound from. The collector runs
// this itself, to read half of such a register with no pass over all the host's tasks.
SEC("raw_tp")
int read_preserved_register(struct bpf_raw_tracepoint_args* ctx) {
  __u64 half = ctx->args[1] % (2UL * TG_PRESERVED_COUNT);
  return read_kernel_word(ctx->args[0] + (TG_FIRST_PRESERVED + half / 2) * 8) >> (half % 2 * 32);
}
