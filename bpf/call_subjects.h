// What a system call was about: a path, an open file with its mount, or the two ends of a connection.
#pragma once

#include "files.h"

enum subject { ON_NOTHING = 1, ON_FILE, ON_PATH, ON_PATH_AT, ON_ADDRESS };
enum { AT_FDCWD = -100, AF_INET = 2, AF_INET6 = 10, PATH_STEPS = 20 };

static __always_inline struct mount* mount_of(struct vfsmount* inner) {
  return (struct mount*)((__u64)inner - bpf_core_field_offset(((struct mount*)0)->mnt));
}

// The record holds the loop's state, so that every round looks the same to the verifier.
static __always_inline void read_names(struct tg_call* out, struct dentry* entry, struct mount* mount) {
  struct dentry* root = BPF_CORE_READ(current_task(), fs, root.dentry);
  for (int i = 0; i < PATH_STEPS; i++) {
    __u64 used = *(volatile __u32*)&out->names_size;
    OPAQUE(used);
    if (used >= TG_PATH_SIZE) return;
    struct mount* above = BPF_CORE_READ(mount, mnt_parent);
    bool is_top = entry == BPF_CORE_READ(mount, mnt.mnt_root);
    if (entry == root || (is_top && above == mount)) {
      out->reaches_root = 1;
      return;
    }
    if (is_top) {
      out->left_mount = 1;
      entry = BPF_CORE_READ(mount, mnt_mountpoint);
      mount = above;
      continue;
    }
    struct dentry* parent = BPF_CORE_READ(entry, d_parent);
    long size = bpf_probe_read_kernel_str(out->names + used, TG_PATH_SIZE, BPF_CORE_READ(entry, d_name.name));
    if (size <= 0 || parent == entry) return;
    out->names_size = used + size;
    if (!*(volatile __u16*)&out->left_mount) out->names_in_mount = used + size;
    entry = parent;
  }
}

// Null unless the file is an IPv4 or an IPv6 socket.
static __always_inline struct sock* internet_socket(struct file* file) {
  if (!file || (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK) return NULL;
  struct socket* outer = BPF_CORE_READ(file, private_data);
  struct sock* socket = BPF_CORE_READ(outer, sk);
  __u16 family = BPF_CORE_READ(socket, __sk_common.skc_family);
  return family == AF_INET || family == AF_INET6 ? socket : NULL;
}

static __always_inline void read_endpoints(struct tg_call* out, struct sock* socket) {
  struct sock_common* common = (struct sock_common*)socket;
  out->local.family = out->peer.family = BPF_CORE_READ(common, skc_family);
  // This copy of the port outlasts a reset.
  out->local.port = BPF_CORE_READ((struct inet_sock*)socket, inet_sport);
  out->peer.port = BPF_CORE_READ(common, skc_dport);
  if (out->local.family == AF_INET) {
    bpf_core_read(out->local.address, 4, &common->skc_rcv_saddr);
    bpf_core_read(out->peer.address, 4, &common->skc_daddr);
  } else if (bpf_core_field_exists(common->skc_v6_daddr)) {
    bpf_core_read(out->local.address, 16, &common->skc_v6_rcv_saddr);
    bpf_core_read(out->peer.address, 16, &common->skc_v6_daddr);
  }
}

static __always_inline void read_given_address(struct tg_endpoint* out, __u64 address) {
  bpf_probe_read_user(out, 4, (void*)address);
  if (out->family == AF_INET) bpf_probe_read_user(out->address, 4, (void*)(address + 4));
  if (out->family == AF_INET6) bpf_probe_read_user(out->address, 16, (void*)(address + 8));
}

// `first` and `second` are the arguments that name the subject. Of a path with no descriptor, `first` is AT_FDCWD.
static __always_inline void read_subject(struct tg_call* out, enum subject subject, __u64 first, __u64 second) {
  out->size = out->other_pid = out->has_writer = out->names_size = out->names_in_mount = 0;
  out->reaches_root = out->left_mount = out->local.family = out->peer.family = 0;
  out->filesystem[0] = out->source[0] = out->given[0] = 0;
  out->mount_namespace = mount_namespace_of(current_task());
  out->descriptor = subject == ON_FILE || subject == ON_ADDRESS ? first : -1;
  if (subject == ON_NOTHING) return;
  if (subject == ON_PATH_AT) {
    bpf_probe_read_user_str(out->given, sizeof(out->given), (void*)second);
    if (out->given[0] == '/') return;
  }
  struct fs_struct* folders = BPF_CORE_READ(current_task(), fs);
  struct dentry* entry = BPF_CORE_READ(folders, pwd.dentry);
  struct mount* mount = mount_of(BPF_CORE_READ(folders, pwd.mnt));
  if ((int)first != AT_FDCWD) {
    struct file* file = (struct file*)file_at(first);
    struct sock* socket = internet_socket(file);
    if (socket) read_endpoints(out, socket);
    if (socket && subject == ON_ADDRESS) read_given_address(out->number == SYS_BIND ? &out->local : &out->peer, second);
    if (!file || file_kind((__u64)file) >= TG_FILE_EVENTFD) return;
    entry = BPF_CORE_READ(file, f_path.dentry);
    mount = mount_of(BPF_CORE_READ(file, f_path.mnt));
    if (subject == ON_FILE) {
      struct inode* inode = BPF_CORE_READ(file, f_inode);
      out->size = BPF_CORE_READ(inode, i_size);
      out->has_writer = BPF_CORE_READ(inode, i_writecount.counter) > 0;
      bpf_probe_read_kernel_str(out->filesystem, sizeof(out->filesystem), BPF_CORE_READ(inode, i_sb, s_type, name));
      bpf_probe_read_kernel_str(out->source, sizeof(out->source), BPF_CORE_READ(mount, mnt_devname));
    }
  }
  read_names(out, entry, mount);
}
