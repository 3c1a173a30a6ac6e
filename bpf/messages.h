// Reading a Unix socket message: the caller's msghdr from its saved registers, and the kernel's sk_buff.
#pragma once

#include "files.h"

enum {
  AF_UNIX = 1,
  SOCK_STREAM = 1,
  SOCK_SEQPACKET = 5,
  SOL_SOCKET = 1,
  SCM_RIGHTS = 1,
  SCM_CREDENTIALS = 2,
  SCM_SECURITY = 3,
  MSG_PEEK = 2,
  MMSGHDR_SIZE = 64,
  MMSGHDR_LENGTH = 56,
};

// These three are ABI.
struct user_message {
  __u64 name;
  __u64 name_size;
  __u64 vectors;
  __u64 vector_count;
  __u64 control;
  __u64 control_size;
};

struct user_vector {
  __u64 base;
  __u64 size;
};

struct control_header {
  __u64 size;
  int level;
  int type;
};

static __always_inline __u64 control_space(__u64 size) { return (size + 7) & ~7UL; }

static __always_inline bool is_rights(const struct control_header* header) {
  return header->level == SOL_SOCKET && header->type == SCM_RIGHTS && header->size >= sizeof(*header);
}

static __always_inline __u64 rights_count(const struct control_header* header) {
  return (header->size - sizeof(*header)) / sizeof(int);
}

static __always_inline int read_user_int(__u64 address) {
  int value = -1;
  return bpf_probe_read_user(&value, sizeof(value), (void*)address) ? -1 : value;
}

// A read of user memory is the dearest step in these hooks, so a header is read together with the number after it.
struct control_head {
  struct control_header header;
  int number;
};

enum { CONTROL_HEAD_SIZE = sizeof(struct control_header) + sizeof(int) };

// Finds where a receiver's descriptors go in its control buffer: after the credentials and the security label, if any.
// Returns that offset, with what is there in `head`, which is zeros if there is no room for one descriptor.
static __always_inline __u64 read_rights(struct control_head* head, __u64 control, __u64 size) {
  __u64 offset = 0;
#pragma unroll
  for (int i = 0; i < 3; i++) {
    if (offset + CONTROL_HEAD_SIZE > size) break;
    bpf_probe_read_user(head, CONTROL_HEAD_SIZE, (void*)(control + offset));
    int type = head->header.type;
    if (i == 2 || head->header.level != SOL_SOCKET || (type != SCM_CREDENTIALS && type != SCM_SECURITY)) return offset;
    offset += control_space(head->header.size & 0xffff);
  }
  __builtin_memset(head, 0, sizeof(*head));
  return offset;
}

// sendmmsg and recvmmsg pass the socket hooks once for each message, and the hooks are not told which.
struct batch {
  __u64 messages;
  __u32 next;
  __u32 last_result;
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, __u32);
  __type(value, struct batch);
} batches SEC(".maps");

// Which message of its batch the current thread has reached.
__noinline int batch_position(__u64 registers) {
  __u32 tid = current_tid();
  struct batch* batch = bpf_map_lookup_elem(&batches, &tid);
  __u64 messages = register_at(registers, REG_ARG2);
  if (!batch || batch->messages != messages) return 0;
  // A call can end with no hook firing. If it is still the same call, the kernel has noted the last message's length.
  __u32 noted = read_user_int(messages + (batch->next - 1UL) * MMSGHDR_SIZE + MMSGHDR_LENGTH);
  return settings.exits_only || noted == batch->last_result ? batch->next : 0;
}

static __always_inline void end_batch(void) {
  __u32 tid = current_tid();
  bpf_map_delete_elem(&batches, &tid);
}

static __always_inline void advance_batch(__u64 registers, __u32 position, int result) {
  if (result < 0 || position + 1 >= (__u32)register_at(registers, REG_ARG3)) {
    end_batch();
    return;
  }
  __u32 tid = current_tid();
  struct batch batch = {register_at(registers, REG_ARG2), position + 1, result};
  bpf_map_update_elem(&batches, &tid, &batch, BPF_ANY);
}

// The kernel ends a batch at a message that it sent only in part.
__noinline int is_partial(__u64 address, int sent) {
  struct user_message message = {};
  bpf_probe_read_user(&message, sizeof(message), (void*)address);
  __u64 size = 0;
  for (int i = 0; i < 32 && i < message.vector_count; i++) {
    size += read_user_word(message.vectors + i * sizeof(struct user_vector) + sizeof(__u64));
  }
  return size > sent;
}

static __always_inline struct scm_fp_list* files_in(const struct sk_buff* buffer) {
  struct unix_skb_parms* parameters = (void*)buffer + bpf_core_field_offset(buffer->cb);
  return BPF_CORE_READ(parameters, fp);
}

static __always_inline __u64 file_in(struct scm_fp_list* files, __u32 index) {
  return read_kernel_word((__u64)files + bpf_core_field_offset(files->fp) + index * 8UL);
}

static __always_inline __u64 first_bytes(__u64 word, __u32 size) {
  return size < 8 ? word & ((1UL << size * 8) - 1) : word;
}

static __always_inline struct tg_message describe_buffer(__u64 address) {
  struct sk_buff* buffer = (struct sk_buff*)address;
  __u32 linear = BPF_CORE_READ(buffer, len) - BPF_CORE_READ(buffer, data_len);
  __u32 size = linear < 8 ? linear : 8;
  return (struct tg_message){.sending_socket = (__u64)BPF_CORE_READ(buffer, sk),
                             .buffer = address,
                             .payload = first_bytes(read_kernel_word((__u64)BPF_CORE_READ(buffer, data)), size),
                             .payload_size = size,
                             .count = BPF_CORE_READ(files_in(buffer), count)};
}

static __always_inline void read_payload(struct tg_message* out, const struct user_message* message) {
  struct user_vector first = {};
  if (message->vector_count) bpf_probe_read_user(&first, sizeof(first), (void*)message->vectors);
  __u64 size = first.size < 8 ? first.size : 8;
  OPAQUE(size);
  if (size <= 8 && bpf_probe_read_user(&out->payload, size, (void*)first.base) == 0) out->payload_size = size;
}

// Whether a queued buffer may be the message that `socket` has just sent. `sizes` is its count and its payload size.
__noinline int is_message(__u64 address, __u64 socket, __u64 first_file, __u64 payload, __u64 sizes) {
  struct sk_buff* buffer = (struct sk_buff*)address;
  if ((__u64)BPF_CORE_READ(buffer, sk) != socket || file_in(files_in(buffer), 0) != first_file) return 0;
  struct tg_message queued = describe_buffer(address);
  __u32 common = queued.payload_size < (__u32)sizes ? queued.payload_size : sizes;
  return queued.count == sizes >> 32 && first_bytes(queued.payload ^ payload, common) == 0;
}

// Looks for a message near the tail of its peer's queue. The queue is not locked, and every read may fail.
static __always_inline __u64 find_queued(const struct tg_message* message, __u64 first_file) {
  struct unix_sock* sender = (struct unix_sock*)message->sending_socket;
  struct sock* peer = BPF_CORE_READ(sender, peer);
  if (!peer || !first_file) return 0;
  __u64 head = (__u64)peer + bpf_core_field_offset(peer->sk_receive_queue);
  struct sk_buff* buffer = BPF_CORE_READ(peer, sk_receive_queue.prev);
  __u64 sizes = (__u64)message->count << 32 | message->payload_size;
  for (int i = 0; i < 8 && buffer && (__u64)buffer != head; i++, buffer = BPF_CORE_READ(buffer, prev)) {
    if (is_message((__u64)buffer, message->sending_socket, first_file, message->payload, sizes)) return (__u64)buffer;
  }
  return 0;
}

// The AF_UNIX socket behind a descriptor, or 0.
static __always_inline __u64 unix_socket_at(__u32 number) {
  struct file* file = (struct file*)file_at(number);
  if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK) return 0;
  struct socket* outer = BPF_CORE_READ(file, private_data);
  struct sock* socket = BPF_CORE_READ(outer, sk);
  return BPF_CORE_READ(socket, __sk_common.skc_family) == AF_UNIX ? (__u64)socket : 0;
}
