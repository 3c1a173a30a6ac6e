// The kernel's own word on the mapping that holds a fault address, and on its file.
#pragma once

#include "faults.h"

static __always_inline __s64 modified_ns(struct inode* inode) {
  struct inode___with_seconds* newest = (void*)inode;
  struct inode___with_private_time* newer = (void*)inode;
  if (bpf_core_field_exists(newest->i_mtime_sec))
    return BPF_CORE_READ(newest, i_mtime_sec) * SECONDS + BPF_CORE_READ(newest, i_mtime_nsec);
  if (bpf_core_field_exists(newer->__i_mtime))
    return BPF_CORE_READ(newer, __i_mtime.tv_sec) * SECONDS + BPF_CORE_READ(newer, __i_mtime.tv_nsec);
  return BPF_CORE_READ(inode, i_mtime.tv_sec) * SECONDS + BPF_CORE_READ(inode, i_mtime.tv_nsec);
}

static long describe_mapping(struct task_struct* task, struct vm_area_struct* vma, void* argument) {
  struct tg_fault_mapping* out = argument;
  out->start = BPF_CORE_READ(vma, vm_start);
  out->end = BPF_CORE_READ(vma, vm_end);
  out->flags = BPF_CORE_READ(vma, vm_flags);
  struct inode* inode = BPF_CORE_READ(vma, vm_file, f_inode);
  if (!inode) return 0;
  out->file_offset = BPF_CORE_READ(vma, vm_pgoff) * settings.page_size;
  out->inode = BPF_CORE_READ(inode, i_ino);
  out->file_size = BPF_CORE_READ(inode, i_size);
  out->modified_ns = modified_ns(inode);
  if (BPF_CORE_READ(inode, i_sb, s_magic) != TMPFS_MAGIC) return 0;
  struct shmem_sb_info* tmpfs = BPF_CORE_READ(inode, i_sb, s_fs_info);
  out->filesystem_pages = BPF_CORE_READ(tmpfs, max_blocks);
  out->filesystem_used_pages = BPF_CORE_READ(tmpfs, used_blocks.count);
  return 0;
}

// A program of its own, because a kernel without bpf_find_vma rejects the callback even in dead code.
SEC("tp_btf/signal_deliver")
int BPF_PROG(find_fault_mapping, int signal, void* kernel_info, struct k_sigaction* action) {
  if (signal != SIGSEGV && signal != SIGBUS) return 0;
  struct tg_process* process = find_process(current_pid());
  struct signal_info info = {};
  if (!process || bpf_probe_read_kernel(&info, sizeof(info), kernel_info) || !names_an_address(info.code)) return 0;
  struct tg_fault_mapping record = {.header = header_now(TG_FAULT_MAPPING, current_pid(), current_tid()),
                                    .address = untagged(info.address)};
  bool fatal = (__u64)BPF_CORE_READ(action, sa.sa_handler) == SIG_DFL;
  if (!fatal && !within_rate(&process->fault_credit, record.header.time, 100 * MILLISECONDS, 16)) return 0;
  if (bpf_find_vma(bpf_get_current_task_btf(), record.address, describe_mapping, &record, 0)) return 0;
  if (bpf_ringbuf_output(&failures, &record, sizeof(record), BPF_RB_NO_WAKEUP)) count_loss(TG_LOST_FAILURE_RECORDS);
  return 0;
}
