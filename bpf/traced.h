// Which processes are traced, and how tasks are named.
#pragma once

#include "arch/cpu.h"
#include "kernel_types.h"
#include "records.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 32768);
  __type(key, __u32);
  __type(value, struct tg_process);
} traced SEC(".maps");

__u64 losses[TG_LOSS_KINDS];

// By pid. The collector removes an entry once its process has ended.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1024);
  __type(key, __u32);
  __type(value, struct tg_losses);
} losses_by_process SEC(".maps");

// The collector counts the times that it has emptied perf's rings.
__u32 collector_round;

static __always_inline __u64 upid_address(struct pid* pid, __u32 level) {
  return (__u64)pid + bpf_core_field_offset(pid->numbers) + level * (__u64)bpf_core_type_size(struct upid);
}

// A pid's number in the collector's namespace, or 0 if it has none there.
__noinline int nested_number(__u64 address) {
  struct pid* pid = (struct pid*)address;
  __u32 deepest = BPF_CORE_READ(pid, level);
  for (__u32 level = 1; level <= 8 && level <= deepest; level++) {
    struct upid* upid = (struct upid*)upid_address(pid, level);
    if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace) return BPF_CORE_READ(upid, nr);
  }
  return 0;
}

static __always_inline __u32 number_of(struct pid* pid) {
  if (settings.pid_namespace) return nested_number((__u64)pid);
  return BPF_CORE_READ((struct upid*)upid_address(pid, 0), nr);
}

static __always_inline __u32 pid_of(struct task_struct* task) {
  if (!settings.pid_namespace) return BPF_CORE_READ(task, tgid);
  return nested_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline __u32 tid_of(struct task_struct* task) {
  if (!settings.pid_namespace) return BPF_CORE_READ(task, pid);
  return nested_number((__u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u32 current_pid(void) {
  return settings.pid_namespace ? pid_of(current_task()) : bpf_get_current_pid_tgid() >> 32;
}

static __always_inline __u32 current_tid(void) {
  return settings.pid_namespace ? tid_of(current_task()) : (__u32)bpf_get_current_pid_tgid();
}

static __always_inline struct tg_process* find_process(__u32 pid) { return bpf_map_lookup_elem(&traced, &pid); }

// `pid` is the process whose history has the gap. A loss that is no one's is everyone's.
static __always_inline void add_loss(__u32 kind, __u32 pid) {
  static const struct tg_losses none = {};
  if (pid) bpf_map_update_elem(&losses_by_process, &pid, &none, BPF_NOEXIST);
  struct tg_losses* own = bpf_map_lookup_elem(&losses_by_process, &pid);
  __u64 index = kind;
  OPAQUE(index);
  if (index >= TG_LOSS_KINDS) return;
  if (own) __sync_fetch_and_add(&own->counts[index], 1);
  __sync_fetch_and_add(&losses[index], 1);
}

__noinline int add_loss_of_either(__u32 kind, __u32 pid, __u32 current) {
  add_loss(kind, !pid && find_process(current) ? current : pid);
  return 0;
}

// A `pid` of 0 stands for the current process.
static __always_inline void count_loss_of(enum tg_loss kind, __u32 pid) {
  add_loss_of_either(kind, pid, current_pid());
}

static __always_inline void count_loss(enum tg_loss kind) { count_loss_of(kind, 0); }

static __always_inline bool start_tracing(__u32 pid) {
  static const struct tg_process fresh = {};
  if (pid == 0 || pid == settings.collector_pid) return false;
  if (bpf_map_update_elem(&traced, &pid, &fresh, BPF_ANY) == 0) return true;
  count_loss(TG_LOST_PROCESSES);
  return false;
}

// True for the one caller that removed it.
static __always_inline bool stop_tracing(__u32 pid) { return bpf_map_delete_elem(&traced, &pid) == 0; }

// The scan has this inlined, because its record leaves room on the stack for only one more frame.
static __always_inline int is_of_traced_cgroup(struct task_struct* task) {
  if (!settings.cgroup_id) return 0;
  if (BPF_CORE_READ(task, flags) & PF_KTHREAD) return 0;
  // The collector's children and theirs work on each incident, so a report on one could start the next.
  struct task_struct* parent = BPF_CORE_READ(task, real_parent);
  if (pid_of(parent) == settings.collector_pid || pid_of(BPF_CORE_READ(parent, real_parent)) == settings.collector_pid)
    return 0;
  if (settings.cgroup_id == TG_WHOLE_HOST) return 1;
  struct cgroup* group = BPF_CORE_READ(task, cgroups, dfl_cgrp);
  for (int depth = 0; depth < 32 && group; depth++) {
    if (BPF_CORE_READ(group, kn, id) == settings.cgroup_id) return 1;
    group = BPF_CORE_READ(group, self.parent, cgroup);
  }
  return 0;
}

__noinline int in_traced_cgroup(__u64 address) { return is_of_traced_cgroup((struct task_struct*)address); }

static __always_inline __u32 mount_namespace_of(struct task_struct* task) {
  return BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
}

static __always_inline void describe_task(struct tg_task* out, struct task_struct* task) {
  struct pid* pid = BPF_CORE_READ(task, group_leader, thread_pid);
  struct upid* innermost = (struct upid*)upid_address(pid, BPF_CORE_READ(pid, level));
  out->pid = pid_of(task);
  out->tid = tid_of(task);
  out->inner_pid = BPF_CORE_READ(innermost, nr);
  out->parent_pid = pid_of(BPF_CORE_READ(task, real_parent));
  out->uid = BPF_CORE_READ(task, real_cred, uid.val);
  out->mount_namespace = mount_namespace_of(task);
  out->threads = BPF_CORE_READ(task, signal, nr_threads);
  out->process_started = BPF_CORE_READ(task, group_leader, start_time);
  out->started = BPF_CORE_READ(task, start_time);
  out->thread_pointer = thread_pointer(task);
  out->join_word = (__u64)BPF_CORE_READ(task, clear_child_tid);
  out->stack_pointer = register_at(registers_address(task), REG_SP);
  BPF_CORE_READ_INTO(&out->name, task, comm);
}
