// The kernel types that we read, and every difference between kernels. CO-RE finds each field by name at load time,
// so only the names matter here, and the build needs no BTF.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
// libbpf's headers need the types above.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "records.h"

const volatile struct tg_settings settings = {};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
  int counter;
} atomic_t;

typedef struct {
  __u32 val;
} kuid_t;

typedef struct {
  unsigned long sig[1];
} sigset_t;

struct list_head {
  struct list_head* next;
};

struct ns_common {
  unsigned int inum;
};

struct pid_namespace {
  struct ns_common ns;
};

struct mnt_namespace {
  struct ns_common ns;
};

struct nsproxy {
  struct mnt_namespace* mnt_ns;
};

struct upid {
  int nr;
  struct pid_namespace* ns;
};

struct pid {
  unsigned int level;
  struct upid numbers[1];
};

struct cred {
  kuid_t uid;
};

struct kernfs_node {
  const char* name;
  __u64 id;
};

struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
};

struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node* kn;
};

typedef struct {
  long counter;
} atomic_long_t;

struct page_counter {
  atomic_long_t usage;
  unsigned long max;
  struct page_counter* parent;
};

struct mem_cgroup {
  struct page_counter memory;
  bool oom_group;
};

typedef struct {
  __s64 counter;
} atomic64_t;

struct pids_cgroup {
  atomic64_t counter;
  atomic64_t limit;
};

// A user's threads are counted in `processes` before Linux 5.14, in `ucount` before 6.1, and then in `rlimit`.
struct user_struct {
  atomic_t processes;
};

struct ucounts {
  atomic_long_t ucount[1];
  atomic_long_t rlimit[1];
};

struct cred___counted {
  struct user_struct* user;
  struct ucounts* ucounts;
};

struct task_cputime_atomic {
  atomic64_t utime;
  atomic64_t stime;
};

struct thread_group_cputimer {
  struct task_cputime_atomic cputime_atomic;
};

struct percpu_counter {
  __s64 count;
};

struct shmem_sb_info {
  unsigned long max_blocks;
  struct percpu_counter used_blocks;
};

struct timespec64 {
  __s64 tv_sec;
  long tv_nsec;
};

// Linux 6.7 and 6.11 each changed how an inode keeps its times.
struct inode___with_private_time {
  struct timespec64 __i_mtime;
};

struct inode___with_seconds {
  __s64 i_mtime_sec;
  __u32 i_mtime_nsec;
};

// Before Linux 6.2.
struct mm_rss_stat {
  atomic_long_t count[1];
};

struct mm_struct___with_plain_counters {
  struct mm_rss_stat rss_stat;
};

struct css_set {
  struct cgroup_subsys_state* subsys[1];
  struct cgroup* dfl_cgrp;
};

struct file_system_type {
  const char* name;
};

struct super_block {
  struct file_system_type* s_type;
  unsigned long s_magic;
  void* s_fs_info;
};

struct inode {
  unsigned short i_mode;
  struct super_block* i_sb;
  void* i_private;
  unsigned long i_ino;
  long long i_size;
  atomic_t i_writecount;
  struct timespec64 i_mtime;
};

struct qstr {
  const unsigned char* name;
};

struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
};

struct vfsmount {
  struct dentry* mnt_root;
};

struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
  const char* mnt_devname;
};

struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
};

struct fs_struct {
  struct path root;
  struct path pwd;
};

struct file {
  struct path f_path;
  struct inode* f_inode;
  void* private_data;
};

// Linux 6.13 renamed a file's count of references, and has it start at 0.
struct file___with_count {
  atomic_long_t f_count;
};

typedef struct {
  atomic64_t refcnt;
} file_ref_t;

struct file___with_ref {
  file_ref_t f_ref;
};

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
  unsigned long* open_fds;
};

struct files_struct {
  struct fdtable* fdt;
};

struct rlimit {
  unsigned long rlim_cur;
};

struct sk_buff {
  struct sk_buff* prev;
  struct sock* sk;
  char cb[48];
  unsigned int len;
  unsigned int data_len;
  unsigned char* data;
};

struct sk_buff_head {
  struct sk_buff* prev;
};

struct scm_fp_list {
  short count;
  struct file* fp[1];
};

struct unix_skb_parms {
  struct scm_fp_list* fp;
};

struct socket {
  struct file* file;
  struct sock* sk;
};

struct in6_addr {
  __u8 in6_u[16];
};

struct inet_sock {
  __u16 inet_sport;
};

struct sock_common {
  __u32 skc_daddr;
  __u32 skc_rcv_saddr;
  __u16 skc_dport;
  struct in6_addr skc_v6_daddr;
  struct in6_addr skc_v6_rcv_saddr;
  unsigned short skc_family;
};

struct sock {
  struct sock_common __sk_common;
  struct sk_buff_head sk_receive_queue;
  __u16 sk_type;
  int sk_err;
  struct pid* sk_peer_pid;
  struct socket* sk_socket;
};

struct unix_sock {
  struct sock* peer;
};

struct vm_area_struct {
  unsigned long vm_start;
  unsigned long vm_end;
  unsigned long vm_flags;
  unsigned long vm_pgoff;
  struct file* vm_file;
};

struct mm_struct {
  struct percpu_counter rss_stat[1];
  int map_count;
  unsigned long total_vm;
  unsigned long locked_vm;
  unsigned long data_vm;
  unsigned long start_code;
  unsigned long end_code;
  unsigned long end_data;
  unsigned long start_brk;
  unsigned long brk;
  unsigned long start_stack;
  unsigned long arg_start;
  unsigned long arg_end;
  unsigned long env_end;
  unsigned long saved_auxv[1];
};

struct signal_struct {
  atomic_t live;
  int nr_threads;
  struct list_head thread_head;
  int group_exit_code;
  struct thread_group_cputimer cputimer;
  struct rlimit rlim[1];
  unsigned int flags;
};

struct sched_info {
  unsigned long long last_arrival;
};

struct task_struct {
  unsigned int __state;
  void* stack;
  unsigned int flags;
  int on_cpu;
  struct mm_struct* mm;
  int exit_code;
  int pid;
  int tgid;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  struct list_head thread_node;
  int* clear_child_tid;
  __u64 start_time;
  const struct cred* real_cred;
  char comm[16];
  struct fs_struct* fs;
  struct files_struct* files;
  struct nsproxy* nsproxy;
  struct signal_struct* signal;
  sigset_t blocked;
  unsigned long sas_ss_sp;
  size_t sas_ss_size;
  struct css_set* cgroups;
  struct sched_info sched_info;
};

// Before Linux 5.14.
struct task_struct___with_state {
  long state;
};

struct linux_binprm {
  unsigned int secureexec : 1;
  const char* filename;
};

struct sigaction {
  void* sa_handler;
  unsigned long sa_flags;
};

struct k_sigaction {
  struct sigaction sa;
};

struct bpf_iter_meta {
  struct seq_file* seq;
};

struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
};

#pragma clang attribute pop

enum cgroup_subsys_id { memory_cgrp_id, pids_cgrp_id };
enum ucount_type { UCOUNT_RLIMIT_NPROC };

// The head of siginfo is ABI, and needs no relocation.
struct signal_info {
  int signal;
  int error;
  int code;
  __u64 address;
};

enum {
  SIGHUP = 1,
  SIGINT = 2,
  SIGQUIT = 3,
  SIGILL = 4,
  SIGTRAP = 5,
  SIGABRT = 6,
  SIGBUS = 7,
  SIGFPE = 8,
  SIGKILL = 9,
  SIGSEGV = 11,
  SIGTERM = 15,
  SIGCHLD = 17,
  SIGSYS = 31,

  SI_USER = 0,
  SI_KERNEL = 0x80,
  SIG_DFL = 0,
  SIG_IGN = 1,
  SA_ONSTACK = 0x08000000,
  SA_NODEFER = 0x40000000,
  SIGNAL_GROUP_EXIT = 4,

  PF_EXITING = 0x4,
  PF_KTHREAD = 0x00200000,
};

// Keeps the compiler from folding away a bounds check that the verifier needs to see.
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

#ifdef TG_DIRECT_READS
// From Linux 6.2 a cast lets a program load from any kernel address, at a twentieth of the cost of the helper. Older
// kernels reject the call even in dead code, so the object is built both ways.
extern void* bpf_rdonly_cast(const void* pointer, __u32 type) __ksym;

static __always_inline __u64 read_kernel_word(__u64 address) {
  return *(volatile __u64*)bpf_rdonly_cast((void*)address, settings.word_type);
}

static __always_inline long read_kernel(void* out, __u32 size, const void* address) {
  if (size > sizeof(__u64)) return bpf_probe_read_kernel(out, size, address);
  __u64 word = read_kernel_word((__u64)address);
  __builtin_memcpy(out, &word, size);
  return 0;
}

#undef bpf_core_read
#define bpf_core_read(out, size, address) read_kernel(out, size, (const void*)__builtin_preserve_access_index(address))
#else
static __always_inline __u64 read_kernel_word(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_kernel(&word, sizeof(word), (void*)address);
  return word;
}
#endif

static __always_inline struct task_struct* current_task(void) { return (struct task_struct*)bpf_get_current_task(); }

static __always_inline __u32 task_state(struct task_struct* task) {
  if (bpf_core_field_exists(task->__state)) return BPF_CORE_READ(task, __state);
  return BPF_CORE_READ((struct task_struct___with_state*)task, state);
}

static __always_inline bool has_other_holders(struct file* file) {
  struct file___with_count* counted = (void*)file;
  if (bpf_core_field_exists(counted->f_count)) return BPF_CORE_READ(counted, f_count.counter) > 1;
  return BPF_CORE_READ((struct file___with_ref*)file, f_ref.refcnt.counter) > 0;
}

static __always_inline __s64 modified_second(struct inode* inode) {
  struct inode___with_seconds* newest = (void*)inode;
  struct inode___with_private_time* newer = (void*)inode;
  if (bpf_core_field_exists(newest->i_mtime_sec)) return BPF_CORE_READ(newest, i_mtime_sec);
  if (bpf_core_field_exists(newer->__i_mtime)) return BPF_CORE_READ(newer, __i_mtime.tv_sec);
  return BPF_CORE_READ(inode, i_mtime.tv_sec);
}

// A pointer that the verifier has typed, as the plain number that arithmetic and global functions need.
static __always_inline __u64 as_number(const void* pointer) { return read_kernel_word((__u64)&pointer); }

// Zero when the page is not mapped in.
static __always_inline __u64 read_user_word(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof(word), (void*)address);
  return word;
}
