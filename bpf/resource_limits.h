// The limits that a failing process lives under, and how much of each it has used.
#pragma once

#include "rings.h"

enum {
  RLIMIT_CPU = 0,
  RLIMIT_DATA = 2,
  RLIMIT_NPROC = 6,
  RLIMIT_MEMLOCK = 8,
  RLIMIT_AS = 9,
  PROT_WRITE = 2,
  MAP_SHARED = 1,
  MAP_NORESERVE = 0x4000,
  ARENA_SIZE = 64 << 20,
  CGROUP_DEPTH = 8,
};

static __always_inline __u64 soft_limit(int resource) {
  struct signal_struct* group = BPF_CORE_READ(current_task(), signal);
  return read_kernel_word((__u64)group + bpf_core_field_offset(group->rlim) + resource * 16UL);
}

// The current task's state in one cgroup controller, of either version.
static __always_inline __u64 controller_state(__u64 controller) {
  struct css_set* groups = BPF_CORE_READ(current_task(), cgroups);
  return read_kernel_word((__u64)groups + bpf_core_field_offset(groups->subsys) + controller * 8);
}

static __always_inline struct tg_use task_use(__u64 state) {
  struct pids_cgroup* group = (struct pids_cgroup*)state;
  if (!bpf_core_type_exists(struct pids_cgroup)) return (struct tg_use){};
  return (struct tg_use){BPF_CORE_READ(group, limit.counter), BPF_CORE_READ(group, counter.counter)};
}

static __always_inline struct tg_use memory_use(__u64 state) {
  struct mem_cgroup* group = (struct mem_cgroup*)state;
  if (!bpf_core_type_exists(struct mem_cgroup)) return (struct tg_use){};
  return (struct tg_use){BPF_CORE_READ(group, memory.max), BPF_CORE_READ(group, memory.usage.counter)};
}

// What is left under one cgroup's limit. The root has none.
__noinline long room_in(__u64 state, int of_tasks) {
  struct tg_use use = of_tasks ? task_use(state) : memory_use(state);
  return use.limit ? use.limit - use.used : 1L << 62;
}

// Of a cgroup and its ancestors, the one that has the least room left.
__noinline long tightest_cgroup(__u64 state, int of_tasks) {
  __u64 tightest = state;
  for (int depth = 0; depth < CGROUP_DEPTH; depth++) {
    state = (__u64)BPF_CORE_READ((struct cgroup_subsys_state*)state, parent);
    if (!state) break;
    if (room_in(state, of_tasks) < room_in(tightest, of_tasks)) tightest = state;
  }
  return tightest;
}

static __always_inline void name_cgroup_of(char* name, __u64 state) {
  const char* source = BPF_CORE_READ((struct cgroup_subsys_state*)state, cgroup, kn, name);
  bpf_probe_read_kernel_str(name, TG_CGROUP_NAME_SIZE, source);
}

// The threads that count against the current user's RLIMIT_NPROC.
static __always_inline __u64 tasks_of_user(void) {
  struct cred___counted* cred = (void*)BPF_CORE_READ(current_task(), real_cred);
  if (bpf_core_field_exists(cred->user->processes)) return BPF_CORE_READ(cred, user, processes.counter);
  struct ucounts* counts = BPF_CORE_READ(cred, ucounts);
  if (bpf_core_field_exists(counts->rlimit))
    return read_kernel_word((__u64)counts + bpf_core_field_offset(counts->rlimit));
  if (!bpf_core_enum_value_exists(enum ucount_type, UCOUNT_RLIMIT_NPROC)) return 0;
  return read_kernel_word((__u64)counts + bpf_core_field_offset(counts->ucount) +
                          bpf_core_enum_value(enum ucount_type, UCOUNT_RLIMIT_NPROC) * 8);
}

__noinline int write_limits(void) {
  struct task_struct* task = current_task();
  struct mm_struct* mm = BPF_CORE_READ(task, mm);
  struct tg_process* process = find_process(current_pid());
  if (!process || !mm) return 0;
  struct tg_limits* record = reserve(FAILURE, sizeof(*record));
  if (!record) return 0;
  record->header = header_now(TG_LIMITS, current_pid(), current_tid());
  record->address_space = (struct tg_use){soft_limit(RLIMIT_AS), BPF_CORE_READ(mm, total_vm) * settings.page_size};
  record->data = (struct tg_use){soft_limit(RLIMIT_DATA), BPF_CORE_READ(mm, data_vm) * settings.page_size};
  record->locked = (struct tg_use){soft_limit(RLIMIT_MEMLOCK), BPF_CORE_READ(mm, locked_vm) * settings.page_size};
  // The kernel keeps this sum only while the process has a limit or a timer on its CPU time.
  __u64 cpu_ns = BPF_CORE_READ(task, signal, cputimer.cputime_atomic.utime.counter) +
                 BPF_CORE_READ(task, signal, cputimer.cputime_atomic.stime.counter);
  record->cpu_seconds = (struct tg_use){soft_limit(RLIMIT_CPU), cpu_ns / SECONDS};
  record->user_tasks = (struct tg_use){soft_limit(RLIMIT_NPROC), tasks_of_user()};
  record->mappings = BPF_CORE_READ(mm, map_count);
  record->threads = BPF_CORE_READ(task, signal, nr_threads);
  record->uid = bpf_get_current_uid_gid();
  record->request = process->request;

  record->cgroup_tasks = record->cgroup_pages = (struct tg_use){};
  if (bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id)) {
    __u64 group = tightest_cgroup(controller_state(bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id)), true);
    record->cgroup_tasks = task_use(group);
    name_cgroup_of(record->tasks_cgroup, group);
  }
  if (bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id)) {
    __u64 group = tightest_cgroup(controller_state(bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id)), false);
    record->cgroup_pages = memory_use(group);
    name_cgroup_of(record->memory_cgroup, group);
  }
  submit(FAILURE, record);
  return 0;
}

// A refused mmap leaves no trace in what the process has mapped, which can be far below its limit. This tracepoint
// fires as mmap looks for room, before the limits are checked. Only the latest such request is kept.
SEC("tp_btf/vm_unmapped_area")
int note_memory_request(void* ctx) {
  struct tg_process* process = find_process(current_pid());
  if (!process) return 0;
  struct task_struct* task = current_task();
  __u64 registers = registers_address(task);
  if (register_at(registers, REG_SYSCALL) != SYS_MMAP) return 0;
  __u64 size = register_at(registers, REG_ARG2);
  // malloc reserves room for a new arena when it can, and does without when it cannot.
  if (register_at(registers, REG_ARG4) & MAP_NORESERVE && (size == ARENA_SIZE || size == 2UL * ARENA_SIZE)) return 0;
  struct mm_struct* mm = BPF_CORE_READ(task, mm);
  bool is_data = register_at(registers, REG_ARG3) & PROT_WRITE && !(register_at(registers, REG_ARG4) & MAP_SHARED);
  enum tg_refusal refusal = TG_NOT_REFUSED;
  if (BPF_CORE_READ(mm, total_vm) * settings.page_size + size > soft_limit(RLIMIT_AS)) {
    refusal = TG_OVER_ADDRESS_SPACE;
  } else if (is_data && soft_limit(RLIMIT_DATA) &&
             BPF_CORE_READ(mm, data_vm) * settings.page_size + size > soft_limit(RLIMIT_DATA)) {
    refusal = TG_OVER_DATA;
  } else if (size < TG_LARGE_REQUEST) {
    return 0;
  }
  // When malloc is refused it tries other sizes at once. The first is the one that the program asked for.
  __u64 now = bpf_ktime_get_ns();
  bool is_retry = process->request.refusal != TG_NOT_REFUSED && now - process->request.time < 10 * MILLISECONDS;
  if (!is_retry) process->request = (struct tg_memory_request){now, size, current_tid(), refusal};
  return 0;
}
