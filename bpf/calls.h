// The system calls through which the world outside a process makes it fail: those that fail in a telling way, and the
// acts on files, ports and timers that can explain them. The arguments come from the registers that the call saved.
#pragma once

#include "call_subjects.h"
#include "python.h"
#include "routine_failures.h"

enum effect {
  NOTHING,
  OPENS,
  CLOSES,
  SEEKS,
  ARMS,
  CONNECTS,
  ACCEPTS,
  RECEIVES,
  BINDS,
  LISTENS,
  ASKS_OUTCOME,
  TRUNCATES,
  RENAMES,
  MAKES,
  REMOVES,
};

enum { CALL_NUMBERS = 512, CALL_PYTHON_DEPTH = 24, EINPROGRESS = 115 };

#define TG_CALL_SHAPE(number, name, subject, effect) [number] = (subject) << 4 | (effect),
const __u8 call_shapes[CALL_NUMBERS] = {TG_OUTSIDE_CALLS(TG_CALL_SHAPE)};

static __always_inline __u32 shape_of(__u64 number) {
  OPAQUE(number);
  return number < CALL_NUMBERS ? call_shapes[number] : 0;
}

#define ERROR_BIT(number) (1UL << (number) % 64)

// EIO, ENOMEM, ENFILE, EMFILE, EFBIG, ENOSPC, EROFS and ENOLCK; then EADDRINUSE to EHOSTUNREACH, ESTALE, EUCLEAN,
// EREMOTEIO and EDQUOT.
static __always_inline bool is_rare_error(__u64 error) {
  const __u64 low = ERROR_BIT(5) | ERROR_BIT(12) | ERROR_BIT(23) | ERROR_BIT(24) | ERROR_BIT(27) | ERROR_BIT(28) |
                    ERROR_BIT(30) | ERROR_BIT(37);
  const __u64 high =
      (ERROR_BIT(114) - ERROR_BIT(98)) | ERROR_BIT(116) | ERROR_BIT(117) | ERROR_BIT(121) | ERROR_BIT(122);
  return error < 128 ? (error < 64 ? low : high) >> error % 64 & 1 : false;
}

// EPERM, ENOENT, EACCES, EBUSY, EEXIST, EXDEV, ENOTDIR, EISDIR, ETXTBSY, EPIPE, ENOTEMPTY and ELOOP. Any other error,
// such as EAGAIN or EINTR, says nothing of the outside world.
static __always_inline bool is_routine_error(__u64 error) {
  const __u64 all = ERROR_BIT(1) | ERROR_BIT(2) | ERROR_BIT(13) | ERROR_BIT(16) | ERROR_BIT(17) | ERROR_BIT(18) |
                    ERROR_BIT(20) | ERROR_BIT(21) | ERROR_BIT(26) | ERROR_BIT(32) | ERROR_BIT(39) | ERROR_BIT(40);
  return error < 64 ? all >> error & 1 : error == TG_END_OF_STREAM;
}

// A global function takes at most five scalars on 5.10, so these four travel as one.
static __always_inline __u64 call_facts(__u64 number, __u64 subject, __u64 act, __u64 error) {
  return number << 48 | subject << 32 | act << 16 | error;
}

static __always_inline void fill_call(struct tg_call* out, __u64 time, __u64 facts, __u64 first, __u64 second) {
  out->header = (struct tg_header){.time = time, .kind = TG_CALL, .pid = current_pid(), .tid = current_tid()};
  out->made_at = time;
  out->number = facts >> 48;
  out->act = (__u16)(facts >> 16);
  out->error = (__u16)facts;
  read_subject(out, (__u16)(facts >> 32), first, second);
}

__noinline int keep_call(__u64 facts, __u64 first, __u64 second) {
  struct tg_call* slot = next_routine_failure();
  if (slot) fill_call(slot, bpf_ktime_get_ns(), facts, first, second);
  return 0;
}

// Returns 0 if the ring had no room.
__noinline int write_call(__u64 time, __u64 facts, __u64 first, __u64 second, __u32 other_pid) {
  struct tg_call* record = reserve_in_depth(current_pid(), ROUTINE, sizeof(*record));
  if (!record) return 0;
  fill_call(record, time, facts, first, second);
  record->other_pid = other_pid;
  // The collector looks up a failure's mount or port, which it can do only while the process lives.
  bpf_ringbuf_submit(record, (__u16)facts ? BPF_RB_FORCE_WAKEUP : wakeup_if_filling());
  return 1;
}

// Nothing under /dev, /proc or /sys is a job's data, and a DataLoader makes a file in /dev/shm for every tensor.
static __always_inline bool is_system_path(__u64 path) {
  const __u64 dev = 0x2f7665642f, sys = 0x2f7379732f, proc = 0x636f72702f;
  __u64 start = read_user_word(path) & 0xffffffffff;
  return start == dev || start == sys || start == proc;
}

// Returns whether the descriptor's bit was set.
__noinline int mark_descriptor(__u64 number, int is_noted) {
  struct tg_process* process = find_process(current_pid());
  __u64 word = number / 64, bit = 1UL << number % 64;
  OPAQUE(word);
  if (!process || word >= sizeof(process->noted_descriptors) / sizeof(__u64)) return 0;
  int was_noted = (process->noted_descriptors[word] & bit) != 0;
  // Only an addition is atomic on 5.10, and no other thread is opening or closing this descriptor.
  if (was_noted != is_noted) __sync_fetch_and_add(&process->noted_descriptors[word], is_noted ? bit : -bit);
  return was_noted;
}

struct offset_user {
  __u64 time;
  __u64 pid;
};

// Who last sought in each open file that several processes hold.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1024);
  __type(key, __u64);
  __type(value, struct offset_user);
} offset_users SEC(".maps");

// Returns the pid of another process that has only just sought in this open file, or 0.
__noinline int rival_for_offset(__u64 file) {
  if (!file || !has_other_holders((struct file*)file)) return 0;
  struct offset_user own = {bpf_ktime_get_ns(), current_pid()};
  struct offset_user* last = bpf_map_lookup_elem(&offset_users, &file);
  __u32 rival = last && last->pid != own.pid && own.time - last->time < 100 * MILLISECONDS ? last->pid : 0;
  bpf_map_update_elem(&offset_users, &file, &own, BPF_ANY);
  return rival;
}

// A file that was written after this second is fresh. The collector keeps it up to date, which spares reading a clock.
__s64 fresh_since;

// Returns a tg_act. `flags` and `path` are those that were given to open.
__noinline int act_of_open(__u64 descriptor, __u64 flags, __u64 path) {
  enum { O_ACCMODE = 3, O_PATH = 010000000 };
  struct file* file = (struct file*)file_at(descriptor);
  struct inode* inode = BPF_CORE_READ(file, f_inode);
  if (flags & O_PATH || (BPF_CORE_READ(inode, i_mode) & S_IFMT) != S_IFREG) return TG_NO_ACT;
  if (!(flags & O_ACCMODE) && modified_second(inode) < fresh_since && BPF_CORE_READ(inode, i_writecount.counter) <= 0)
    return TG_NO_ACT;
  return is_system_path(path) ? TG_NO_ACT : flags & O_ACCMODE ? TG_OPENED_TO_WRITE : TG_OPENED_FRESH;
}

// Returns the errno that a connect which did not block has ended with, if this getsockopt asked for it.
__noinline int outcome_of_connect(__u64 registers) {
  enum { SOL_SOCKET = 1, SO_ERROR = 4 };
  if ((int)register_at(registers, REG_ARG2) != SOL_SOCKET || (int)register_at(registers, REG_ARG3) != SO_ERROR)
    return 0;
  __u32 error = 0;
  bpf_probe_read_user(&error, sizeof(error), (void*)register_at(registers, REG_ARG4));
  return error;
}

// Returns the tg_act of a call that succeeded. `first` and `second` name its subject.
__noinline int act_of(__u64 effect, __u64 first, __u64 second, __u64 third) {
  bool is_connection = effect == CONNECTS || effect == ACCEPTS;
  if (is_connection || effect == BINDS || effect == LISTENS) {
    enum { SOCK_STREAM_TYPE = 1 };
    struct sock* socket = internet_socket((struct file*)file_at(first));
    if (!socket || BPF_CORE_READ(socket, sk_type) != SOCK_STREAM_TYPE) return TG_NO_ACT;
    return is_connection ? TG_CONNECTED : effect == BINDS ? TG_BOUND : TG_LISTENED;
  }
  if (effect == OPENS) return act_of_open(first, third, second);
  if (effect == CLOSES) return mark_descriptor((__u32)first, false) ? TG_CLOSED : TG_NO_ACT;
  if (effect == ARMS) return TG_ARMED_TIMER;
  if (effect == TRUNCATES)
    return (int)first == AT_FDCWD || file_kind(file_at(first)) == TG_FILE_REGULAR ? TG_TRUNCATED : 0;
  if (effect == REMOVES) return is_system_path(second) ? TG_NO_ACT : TG_REMOVED;
  return effect == RENAMES ? TG_RENAMED : effect == MAKES ? TG_MADE_FOLDER : TG_NO_ACT;
}

// Writes an act or a rare failure with its Python line, if the process's budgets allow. Returns 0 if they do not.
__noinline int write_call_on_budget(__u64 facts, __u64 first, __u64 second, __u32 other_pid) {
  __u32 pid = current_pid(), act = (__u16)(facts >> 16);
  struct tg_process* process = find_process(pid);
  __u64 now = bpf_ktime_get_ns();
  if (!process) return 0;
  if (act == TG_NO_ACT && !within_rate(&process->error_credit, now, 100 * MILLISECONDS, 32)) return 0;
  if (act == TG_SHARED_OFFSET && !within_rate(&process->offset_credit, now, SECONDS, 4)) return 0;
  // A loader may read fresh files by the thousand. They must not use up the budget of the changes.
  if (act == TG_OPENED_FRESH && !within_rate(&process->fresh_credit, now, 100 * MILLISECONDS, 128)) return 0;
  bool is_change = act != TG_NO_ACT && act != TG_CLOSED && act != TG_OPENED_FRESH && act != TG_SHARED_OFFSET;
  if (is_change && !within_rate(&process->act_credit, now, 20 * MILLISECONDS, 512)) return 0;
  bool wants_line = act != TG_CLOSED && act != TG_RENAMED_TO;
  if (act == TG_NO_ACT || (wants_line && within_rate(&process->line_credit, now, 200 * MILLISECONDS, 128)))
    write_python_stack(ROUTINE, (__u64)pid << 32 | current_tid(), now, thread_pointer(current_task()),
                       CALL_PYTHON_DEPTH);
  return write_call(now, facts, first, second, other_pid);
}

// The current thread of a traced process is returning from one of TG_OUTSIDE_CALLS.
static __always_inline int note_outside_call(__u64 registers, __u64 number, long result) {
  __u64 subject = shape_of(number) >> 4, effect = shape_of(number) & 15;
  __u64 first = register_at(registers, REG_ARG1), second = register_at(registers, REG_ARG2);
  __u64 third = register_at(registers, REG_ARG3), fourth = register_at(registers, REG_ARG4);
  if (is_32_bit(register_at(registers, REG_MODE))) return 0;
  if (subject == ON_PATH) {
    fourth = third = second;
    second = first;
    first = AT_FDCWD;
    subject = ON_PATH_AT;
    if (effect == RENAMES) third = AT_FDCWD;
  }

  __u64 error = result < 0 && result != -EINPROGRESS ? -result : 0;
  if (!error && effect == RECEIVES) error = internet_socket((struct file*)file_at(first)) ? TG_END_OF_STREAM : 0;
  if (!error && effect == ASKS_OUTCOME && (error = outcome_of_connect(registers))) number = SYS_CONNECT;
  if (error) {
    if (effect == CLOSES) mark_descriptor((__u32)first, false);
    __u64 facts = call_facts(number, subject, TG_NO_ACT, (__u16)error);
    bool is_rare = is_rare_error(error);
    if (is_rare ? !write_call_on_budget(facts, first, second, 0) : is_routine_error(error))
      keep_call(facts, first, second);
    return 0;
  }

  if (effect == SEEKS) {
    __u32 rival = rival_for_offset(file_at(first));
    return rival ? write_call_on_budget(call_facts(number, ON_FILE, TG_SHARED_OFFSET, 0), first, 0, rival) : 0;
  }
  if (number == SYS_ALARM && (__u32)first == 0) return 0;
  if (effect == OPENS || effect == ACCEPTS) first = result;
  __u64 act = act_of(effect, first, second, third);
  if (act == TG_NO_ACT) return 0;
  bool opens = effect == OPENS || act == TG_CONNECTED || act == TG_BOUND || act == TG_LISTENED;
  if (act == TG_RENAMED && !write_call_on_budget(call_facts(number, subject, TG_RENAMED_TO, 0), third, fourth, 0))
    return 0;
  if (write_call_on_budget(call_facts(number, opens ? ON_FILE : subject, act, 0), first, second, 0) && opens &&
      act != TG_OPENED_FRESH)
    mark_descriptor((__u32)first, true);
  return 0;
}

// Nearly every call ends here, at the cost of one look into a table.
static __always_inline bool may_be_telling(__u64 registers, __u64 number, long result) {
  enum { EAGAIN = 11, SEEK_SET = 0 };
  __u32 shape = shape_of(number), effect = shape & 15;
  if (result < 0) return shape && result != -EAGAIN;
  if (effect == SEEKS) return (int)register_at(registers, REG_ARG3) == SEEK_SET;
  return effect != NOTHING && (effect != RECEIVES || result == 0);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(outside_call_returned, void* saved, long result) {
  __u64 registers = as_number(saved), number = register_at(registers, REG_SYSCALL);
  return may_be_telling(registers, number, result) && find_process(current_pid())
             ? note_outside_call(registers, number, result)
             : 0;
}

// Each program is verified apart, so those on fexit only pass on to this one, which is never attached.
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} after_fexit SEC(".maps");

SEC("fexit/" TG_SYSCALL_PREFIX "read")
int BPF_PROG(outside_call_ended, void* saved, long result) {
  __u64 registers = registers_address(current_task());
  return find_process(current_pid()) ? note_outside_call(registers, register_at(registers, REG_SYSCALL), result) : 0;
}

#define TG_CALL_FEXIT(number, name, subject, effect)                                                   \
  SEC("fexit/" TG_SYSCALL_PREFIX #name)                                                                \
  int after_call_##name(__u64* ctx) {                                                                  \
    if (may_be_telling(as_number((void*)ctx[0]), number, ctx[1])) bpf_tail_call(ctx, &after_fexit, 0); \
    return 0;                                                                                          \
  }
TG_OUTSIDE_CALLS(TG_CALL_FEXIT)

// A program that gives up on a connect just closes its socket, and no call fails.
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(connect_abandoned, struct sock* socket, int before, int after) {
  enum { TCP_SYN_SENT = 2, TCP_CLOSE = 7 };
  if (before != TCP_SYN_SENT || after != TCP_CLOSE || socket->sk_err || !find_process(current_pid())) return 0;
  if (register_at(registers_address(current_task()), REG_SYSCALL) != SYS_CLOSE) return 0;
  struct tg_call* slot = next_routine_failure();
  if (!slot) return 0;
  fill_call(slot, bpf_ktime_get_ns(), call_facts(SYS_CONNECT, ON_NOTHING, TG_NO_ACT, TG_GAVE_UP), 0, 0);
  read_endpoints(slot, (struct sock*)as_number(socket));
  return 0;
}
