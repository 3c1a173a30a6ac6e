// Descriptor passing. Three points matter: a send has ended, a message is offered to its receiver, and the receive has
// ended. One tracepoint gives the second on every kernel; the first and third have three routes, at the end of this
// file.
#pragma once

#include "messages.h"
#include "snapshots.h"

// The part of a tg_transfer before its numbers, which is small enough for the BPF stack.
#define TRANSFER_HEAD_SIZE __builtin_offsetof(struct tg_transfer, numbers)

struct offer {
  struct tg_message message;
  __u64 time;
  __u64 socket;
  __u64 control;
  __u64 control_size;
  __u64 first_file;
  __s32 stale_number;  // what the control buffer named before, if that was open
  __u8 open;
  __u8 peeked;
  __u8 unsure;  // the control buffer may be another message's
};

// By tid, and open between the offer and the end of the receive. An entry is reused, which costs less than a new one.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, __u32);
  __type(value, struct offer);
} offers SEC(".maps");

// Spares each plain receive on the host a map look-up. It may err only upward.
__s64 open_offers;

// The sockets that traced processes have sent descriptors on. Whoever closes the other end need not be traced.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 8192);
  __type(key, __u64);
  __type(value, __u8);
} sending_sockets SEC(".maps");

static __always_inline void fill_transfer(struct tg_transfer* record, enum tg_transfer_end end,
                                          const struct tg_message* message, __u64 files_at, __u64 address) {
  struct sock* socket = (struct sock*)address;
  record->header =
      (struct tg_header){.time = files_at, .kind = TG_TRANSFER, .pid = current_pid(), .tid = current_tid()};
  record->message = *message;
  record->files_at = files_at;
  record->last_loss = last_loss;
  record->end = end;
  record->result = record->late = record->drop_reason = record->installed = 0;
  record->socket_inode = socket ? BPF_CORE_READ(socket, sk_socket, file, f_inode, i_ino) : 0;
  record->socket_type = socket ? BPF_CORE_READ(socket, sk_type) : 0;
  struct pid* peer = socket ? BPF_CORE_READ(socket, sk_peer_pid) : NULL;
  record->peer_pid = peer ? number_of(peer) : 0;
}

static __always_inline struct tg_transfer* reserve_short_transfer(enum lane lane) {
  return reserve(lane, TRANSFER_HEAD_SIZE + TG_FEW_DESCRIPTORS * sizeof(int));
}

static __always_inline __u64 current_ids(void) { return (__u64)current_pid() << 32 | current_tid(); }

// Writes the files of one control message. Returns how many it names.
__noinline int write_sent_files(__u64 time, __u64 control) {
  struct control_header header = {};
  if (bpf_probe_read_user(&header, sizeof(header), (void*)control) || !is_rights(&header)) return 0;
  __u64 count = rights_count(&header);
  __u64 ids = current_ids();
  for (int i = 0; i < TG_MAX_DESCRIPTORS && i < count; i++) {
    int number = read_user_int(control + sizeof(header) + i * sizeof(int));
    write_file(ids, time, file_at(number), number);
  }
  return count;
}

enum { ONLY_NUMBER = 1 << 30 };

// Returns the first descriptor that a control buffer names, with ONLY_NUMBER if it can name no other; or -1.
__noinline int first_sent_number(__u64 control, __u64 end) {
  for (int i = 0; i < 8 && control + CONTROL_HEAD_SIZE <= end; i++) {
    struct control_head head = {};
    if (bpf_probe_read_user(&head, CONTROL_HEAD_SIZE, (void*)control) || head.header.size < sizeof(head.header)) break;
    control += control_space(head.header.size);
    if (!is_rights(&head.header) || rights_count(&head.header) == 0) continue;
    if (head.number < 0 || head.number >= ONLY_NUMBER) break;
    bool only = rights_count(&head.header) == 1 && control + CONTROL_HEAD_SIZE > end;
    return only ? head.number | ONLY_NUMBER : head.number;
  }
  return -1;
}

__noinline int write_all_sent_files(__u64 time, __u64 control, __u64 end) {
  int count = 0;
  for (int i = 0; i < TG_MAX_DESCRIPTORS + 8 && control + sizeof(struct control_header) <= end; i++) {
    count += write_sent_files(time, control);
    __u64 size = read_user_word(control);
    if (size < sizeof(struct control_header)) break;
    control += control_space(size);
  }
  return count;
}

// The current thread has sent, or failed to send, the msghdr at `address`. Returns whether it names descriptors.
__noinline int note_sent(__u64 socket, __u64 address, int result, int late) {
  struct user_message sent = {};
  if (bpf_probe_read_user(&sent, sizeof(sent), (void*)address) || !sent.control_size) return 0;
  struct tg_process* process = find_process(current_pid());
  __u64 end = sent.control + sent.control_size;
  int first = process ? first_sent_number(sent.control, end) : -1;
  if (!process || first < 0) return 0;
  __u64 time = bpf_ktime_get_ns();
  // A sender may spin on EAGAIN.
  if (result < 0 && !within_rate(&process->stack_credit, time, MILLISECONDS, 256)) return 0;

  struct tg_message message = {.sending_socket = socket};
  __u64 first_file = file_at(first & ~ONLY_NUMBER);
  if (first & ONLY_NUMBER) {
    write_file(current_ids(), time, first_file, first & ~ONLY_NUMBER);
    message.count = 1;
  } else {
    message.count = write_all_sent_files(time, sent.control, end);
  }
  read_payload(&message, &sent);
  if (result >= 0) message.buffer = find_queued(&message, first_file);
  __u8 present = 1;
  if (!bpf_map_lookup_elem(&sending_sockets, &socket))
    bpf_map_update_elem(&sending_sockets, &socket, &present, BPF_ANY);

  struct tg_transfer* record = reserve_short_transfer(ROUTINE);
  if (!record) return 0;
  fill_transfer(record, TG_SENT, &message, time, socket);
  record->result = result;
  record->late = late;
  submit(ROUTINE, record);
  return 1;
}

// Called once for each message that the current thread sends on a Unix socket.
static __always_inline int after_send(__u64 socket, int result) {
  __u64 registers = registers_address(current_task());
  __u64 call = register_at(registers, REG_SYSCALL);
  if (call == SYS_SENDMSG) note_sent(socket, register_at(registers, REG_ARG2), result, false);
  if (call != SYS_SENDMMSG || !find_process(current_pid())) return 0;
  __u32 position = batch_position(registers);
  __u64 message = register_at(registers, REG_ARG2) + position * (__u64)MMSGHDR_SIZE;
  advance_batch(registers, position, is_partial(message, result) ? -1 : result);
  note_sent(socket, message, result, false);
  return 0;
}

__noinline int write_offered_files(__u64 time, __u64 buffer) {
  struct scm_fp_list* files = files_in((struct sk_buff*)buffer);
  int count = BPF_CORE_READ(files, count);
  __u64 ids = current_ids();
  for (int i = 0; i < TG_MAX_DESCRIPTORS && i < count; i++) write_file(ids, time, file_in(files, i), -1);
  return 0;
}

// How many descriptors the kernel has just put in the control buffer. When it installs none it writes nothing, and the
// buffer holds its old bytes, so the first number must have been free before and hold the offered file now.
static __always_inline __u32 count_installed(const struct offer* offer, const struct control_head* head) {
  if (!is_rights(&head->header)) return 0;
  if (head->number == offer->stale_number || file_at(head->number) != offer->first_file) return 0;
  return rights_count(&head->header) < offer->message.count ? rights_count(&head->header) : offer->message.count;
}

static __always_inline enum tg_drop_reason drop_reason(const struct offer* offer, __u32 installed, __u64 room) {
  if (installed == offer->message.count) return TG_NOT_DROPPED;
  if (offer->unsure && installed == 0) return TG_UNEXPLAINED;
  if (!offer->control_size) return TG_NO_BUFFER;
  if (installed >= room) return TG_BUFFER_TOO_SMALL;
  // Another thread may have closed a few since.
  return count_open() + 4L >= descriptor_limit() ? TG_AT_LIMIT : TG_UNEXPLAINED;
}

__noinline int capture_loss(__u64 time) {
  struct tg_process* process = find_process(current_pid());
  if (!process || !within_rate(&process->drop_credit, time, 10 * SECONDS, 2)) return 0;
  struct task_struct* task = current_task();
  write_descriptor_table(time);
  write_thread_state(task, TG_AT_LOSS, time, (void*)registers_address(task), MAX_COPY);
  return 0;
}

// Writes the outcome of the current thread's offer, if it has one. Returns whether that is a loss at the limit.
__noinline int write_outcome(void) {
  __u32 tid = current_tid();
  struct offer* found = bpf_map_lookup_elem(&offers, &tid);
  if (!found || !found->open) return 0;
  struct offer offer = *found;
  found->open = false;
  __sync_fetch_and_add(&open_offers, -1);

  struct control_head head = {};
  __u64 start = read_rights(&head, offer.control, offer.control_size) + sizeof(struct control_header);
  __u64 room = offer.control_size > start ? (offer.control_size - start) / sizeof(int) : 0;
  __u64 installed = count_installed(&offer, &head);
  enum tg_drop_reason reason = drop_reason(&offer, installed, room);
  bool incident = reason == TG_AT_LIMIT && !offer.peeked;
  __u64 time = bpf_ktime_get_ns();

  // A loss at the limit must get through a flood.
  enum lane lane = incident ? LIFECYCLE : ROUTINE;
  struct tg_transfer* record;
  OPAQUE(installed);
  if (installed <= TG_FEW_DESCRIPTORS) {
    record = reserve_short_transfer(lane);
    if (!record) return 0;
    record->numbers[0] = head.number;
    if (installed > 1) bpf_probe_read_user(record->numbers, installed * sizeof(int), (void*)(offer.control + start));
  } else {
    if (installed > TG_MAX_DESCRIPTORS || !(record = reserve(lane, sizeof(*record)))) return 0;
    bpf_probe_read_user(record->numbers, installed * sizeof(int), (void*)(offer.control + start));
  }
  fill_transfer(record, offer.peeked ? TG_PEEKED : TG_RECEIVED, &offer.message, offer.time, offer.socket);
  record->header.time = time;
  record->drop_reason = reason;
  record->installed = installed;
  submit(lane, record);
  return incident;
}

// Inlined, as is each caller: all the functions of one call chain share 512 bytes of stack.
static __always_inline int settle_offer(void) { return write_outcome() ? capture_loss(bpf_ktime_get_ns()) : 0; }

// Returns whether the outcome is known already.
__noinline int note_offer(__u64 buffer, __u64 registers, __u32 position) {
  struct offer offer = {.message = describe_buffer(buffer),
                        .time = bpf_ktime_get_ns(),
                        .first_file = file_in(files_in((struct sk_buff*)buffer), 0),
                        .stale_number = -1,
                        .open = true};
  __u64 call = register_at(registers, REG_SYSCALL);
  bool has_header = call == SYS_RECVMSG || call == SYS_RECVMMSG;
  // Through io_uring, or from a 32-bit process, the registers do not lead to the control buffer.
  if (!has_header && call != SYS_READ && call != SYS_READV && call != SYS_RECVFROM) return 0;
  if (is_32_bit(register_at(registers, REG_MODE))) return 0;
  offer.socket = unix_socket_at(register_at(registers, REG_ARG1));
  if (call != SYS_READ && call != SYS_READV) {
    offer.peeked = (register_at(registers, call == SYS_RECVMSG ? REG_ARG3 : REG_ARG4) & MSG_PEEK) != 0;
  }
  if (has_header) {
    struct user_message message = {};
    bpf_probe_read_user(&message, sizeof(message),
                        (void*)(register_at(registers, REG_ARG2) + position * (__u64)MMSGHDR_SIZE));
    offer.control = message.control;
    offer.control_size = message.control ? message.control_size : 0;
    struct sock* socket = (struct sock*)offer.socket;
    offer.unsure = call == SYS_RECVMMSG && settings.exits_only && BPF_CORE_READ(socket, sk_type) == SOCK_STREAM;
  }
  if (offer.control_size) {
    struct control_head old = {};
    read_rights(&old, offer.control, offer.control_size);
    if (file_at(old.number)) offer.stale_number = old.number;
  }
  write_offered_files(offer.time, buffer);
  __u32 tid = current_tid();
  struct offer* earlier = bpf_map_lookup_elem(&offers, &tid);
  if (!earlier || !earlier->open) __sync_fetch_and_add(&open_offers, 1);
  if (earlier) {
    *earlier = offer;
  } else if (bpf_map_update_elem(&offers, &tid, &offer, BPF_ANY)) {
    count_loss(TG_LOST_EVENTS);
  }
  return offer.control_size == 0;
}

static __always_inline bool is_unix(const struct sock* socket) {
  return socket && socket->__sk_common.skc_family == AF_UNIX;
}

// Fires in the receiver, before any descriptor is installed.
SEC("tp_btf/skb_copy_datagram_iovec")
int BPF_PROG(message_offered, const struct sk_buff* buffer) {
  if (!is_unix(buffer->sk)) return 0;
  bool has_files = files_in(buffer);
  if ((!has_files && !settings.exits_only) || !find_process(current_pid())) return 0;
  __u64 registers = registers_address(current_task());
  __u32 position = 0;
  if (register_at(registers, REG_SYSCALL) == SYS_RECVMMSG) {
    position = batch_position(registers);
    if (settings.exits_only) {
      settle_offer();
      advance_batch(registers, position, 0);
    }
  }
  if (has_files && note_offer(as_number(buffer), registers, position)) write_outcome();
  return 0;
}

// Called once for each message that the current thread receives on a Unix socket.
static __always_inline int after_receive(int result) {
  if (open_offers) settle_offer();
  __u64 registers = registers_address(current_task());
  if (register_at(registers, REG_SYSCALL) == SYS_RECVMMSG && find_process(current_pid())) {
    advance_batch(registers, batch_position(registers), result);
  }
  return 0;
}

SEC("tp_btf/kfree_skb")
int BPF_PROG(message_discarded, struct sk_buff* buffer) {
  if (!is_unix(buffer->sk) || !files_in(buffer)) return 0;
  struct tg_message message = describe_buffer(as_number(buffer));
  if (!bpf_map_lookup_elem(&sending_sockets, &message.sending_socket) && !find_process(current_pid())) return 0;
  // A send that fails frees its own buffer.
  __u64 call = register_at(registers_address(current_task()), REG_SYSCALL);
  if ((call == SYS_SENDMSG || call == SYS_SENDMMSG) && !(BPF_CORE_READ(current_task(), flags) & PF_EXITING)) return 0;
  __u64 time = bpf_ktime_get_ns();
  write_offered_files(time, message.buffer);
  struct tg_transfer* record = reserve_short_transfer(ROUTINE);
  if (!record) return 0;
  fill_transfer(record, TG_DISCARDED, &message, time, 0);
  submit(ROUTINE, record);
  return 0;
}

__noinline int note_pidfd_getfd(int result) {
  if (result < 0 || !find_process(current_pid())) return 0;
  __u64 registers = registers_address(current_task());
  struct file* pidfd = (struct file*)file_at(register_at(registers, REG_ARG1));
  struct inode* inode = BPF_CORE_READ(pidfd, f_inode);
  // Linux 6.9 gave pidfds a filesystem of their own.
  struct pid* owner = BPF_CORE_READ(inode, i_sb, s_magic) == PIDFS_MAGIC ? BPF_CORE_READ(inode, i_private)
                                                                         : BPF_CORE_READ(pidfd, private_data);
  __u64 time = bpf_ktime_get_ns();
  write_file(current_ids(), time, file_at(result), register_at(registers, REG_ARG2));
  struct tg_transfer* record = reserve_short_transfer(ROUTINE);
  if (!record) return 0;
  // Not an initializer: when clang 14 copies a constant struct that is not all zeros, it drops the stores before that.
  struct tg_message message = {};
  fill_transfer(record, TG_TAKEN, &message, time, 0);
  record->message.count = 1;
  record->peer_pid = number_of(owner);
  record->installed = 1;
  record->numbers[0] = result;
  submit(ROUTINE, record);
  return 0;
}

// The socket tracepoints, from Linux 6.3.

SEC("tp_btf/sock_send_length")
int BPF_PROG(socket_sent, struct sock* socket, int result) {
  return is_unix(socket) ? after_send(as_number(socket), result) : 0;
}

SEC("tp_btf/sock_recv_length")
int BPF_PROG(socket_received, struct sock* socket, int result) { return is_unix(socket) ? after_receive(result) : 0; }

// fexit.

SEC("fexit/unix_stream_sendmsg")
int BPF_PROG(stream_sent, struct socket* socket, void* message, size_t size, int result) {
  return after_send(as_number(socket->sk), result);
}

// It sends for seqpacket sockets too.
SEC("fexit/unix_dgram_sendmsg")
int BPF_PROG(datagram_sent, struct socket* socket, void* message, size_t size, int result) {
  return after_send(as_number(socket->sk), result);
}

SEC("fexit/unix_stream_recvmsg")
int BPF_PROG(stream_received, struct socket* socket, void* message, size_t size, int flags, int result) {
  return after_receive(result);
}

SEC("fexit/unix_seqpacket_recvmsg")
int BPF_PROG(packet_received, struct socket* socket, void* message, size_t size, int flags, int result) {
  return after_receive(result);
}

// The last function may call this one, or may have it inlined.
SEC("fexit/unix_dgram_recvmsg")
int BPF_PROG(datagram_received, struct socket* socket, void* message, size_t size, int flags, int result) {
  return BPF_CORE_READ(socket, sk, sk_type) == SOCK_SEQPACKET ? 0 : after_receive(result);
}

// A receive that was already waiting when we attached does not return through the three above.
SEC("fexit/scm_detach_fds")
int descriptors_installed(void* ctx) { return settle_offer(); }

SEC("fexit/" TG_SYSCALL_PREFIX "pidfd_getfd")
int BPF_PROG(descriptor_taken, void* registers, long result) { return note_pidfd_getfd(result); }

// sys_exit, which slows every system call on the host, and is used only where there is nothing else.

__noinline int note_batch_sent(__u64 socket, __u64 messages, int count) {
  int noted = 0;
  for (int i = 0; i < 1024 && i < count; i++, messages += MMSGHDR_SIZE) {
    noted |= note_sent(socket, messages, read_user_int(messages + MMSGHDR_LENGTH), noted);
  }
  return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(syscall_returned, void* saved, long result) {
  __u64 registers = as_number(saved);
  __u64 call = register_at(registers, REG_SYSCALL);
  if (call == SYS_PIDFD_GETFD) return note_pidfd_getfd(result);
  if (call == SYS_RECVMMSG) end_batch();
  if (call == SYS_RECVMSG || call == SYS_RECVMMSG) return open_offers ? settle_offer() : 0;
  if ((call != SYS_SENDMSG && call != SYS_SENDMMSG) || !find_process(current_pid())) return 0;
  __u64 socket = unix_socket_at(register_at(registers, REG_ARG1));
  if (!socket) return 0;
  __u64 messages = register_at(registers, REG_ARG2);
  if (call == SYS_SENDMMSG && result >= 0) return note_batch_sent(socket, messages, result);
  note_sent(socket, messages, result, false);
  return 0;
}
