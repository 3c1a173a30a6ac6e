// All that the kernel programs know of arm64. x86.h says what each name is for.
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pt_regs {
  __u64 orig_x0;
};

struct thread_struct {
  struct {
    unsigned long tp_value;
  } uw;
  unsigned long fault_code;
};

struct task_struct___on_cpu {
  struct thread_struct thread;
  void* robust_list;
};
#pragma clang attribute pop

enum {
  REG_RESULT = 0,
  REG_ARG2 = 1,
  REG_ARG3 = 2,
  REG_ARG4 = 3,
  REG_CALL_ASKED = 8,
  REG_FRAME = 29,
  REG_LINK = 30,
  REG_SP = 31,
  REG_PC = 32,
  REG_FLAGS = 33,
  REG_MODE = 33,
  REG_ARG1 = 34,  // the kernel's copy, since the result takes its register
  REG_SYSCALL = 35,
};

enum {
  SYS_CLOSE = 57,
  SYS_READ = 63,
  SYS_READV = 65,
  SYS_EXIT = 93,
  SYS_EXIT_GROUP = 94,
  SYS_FUTEX = 98,
  SYS_PRCTL = 167,
  SYS_BIND = 200,
  SYS_CONNECT = 203,
  SYS_RECVFROM = 207,
  SYS_SENDMSG = 211,
  SYS_RECVMSG = 212,
  SYS_BRK = 214,
  SYS_MUNMAP = 215,
  SYS_MREMAP = 216,
  SYS_MMAP = 222,
  SYS_MADVISE = 233,
  SYS_RECVMMSG = 243,
  SYS_EXIT_GROUP_32_BIT = 248,
  SYS_SENDMMSG = 269,
  SYS_PIDFD_GETFD = 438,
  SYS_ALARM = 0xffff,  // there is no such call; glibc uses setitimer
};

// There is no open, stat, access, rename, mkdir, rmdir or unlink: glibc uses the calls that take a folder too.
// clang-format off
#define TG_OUTSIDE_CALLS(CALL) \
  CALL(32, flock, ON_FILE, NOTHING) CALL(34, mkdirat, ON_PATH_AT, MAKES) CALL(35, unlinkat, ON_PATH_AT, REMOVES) \
  CALL(38, renameat, ON_PATH_AT, RENAMES) CALL(45, truncate, ON_PATH, TRUNCATES) CALL(46, ftruncate, ON_FILE, TRUNCATES) \
  CALL(47, fallocate, ON_FILE, NOTHING) CALL(48, faccessat, ON_PATH_AT, NOTHING) CALL(56, openat, ON_PATH_AT, OPENS) \
  CALL(57, close, ON_FILE, CLOSES) CALL(61, getdents64, ON_FILE, NOTHING) CALL(62, lseek, ON_FILE, SEEKS) \
  CALL(63, read, ON_FILE, NOTHING) CALL(64, write, ON_FILE, NOTHING) CALL(65, readv, ON_FILE, NOTHING) \
  CALL(66, writev, ON_FILE, NOTHING) CALL(67, pread64, ON_FILE, NOTHING) CALL(68, pwrite64, ON_FILE, NOTHING) \
  CALL(71, sendfile64, ON_FILE, NOTHING) CALL(79, newfstatat, ON_PATH_AT, NOTHING) CALL(82, fsync, ON_FILE, NOTHING) \
  CALL(83, fdatasync, ON_FILE, NOTHING) CALL(103, setitimer, ON_NOTHING, ARMS) CALL(110, timer_settime, ON_NOTHING, ARMS) \
  CALL(200, bind, ON_ADDRESS, BINDS) CALL(201, listen, ON_FILE, LISTENS) CALL(202, accept, ON_FILE, ACCEPTS) \
  CALL(203, connect, ON_ADDRESS, CONNECTS) CALL(206, sendto, ON_FILE, NOTHING) CALL(207, recvfrom, ON_FILE, RECEIVES) \
  CALL(209, getsockopt, ON_FILE, ASKS_OUTCOME) CALL(211, sendmsg, ON_FILE, NOTHING) CALL(212, recvmsg, ON_FILE, RECEIVES) \
  CALL(242, accept4, ON_FILE, ACCEPTS) CALL(276, renameat2, ON_PATH_AT, RENAMES) CALL(291, statx, ON_PATH_AT, NOTHING)
// clang-format on

enum { RED_ZONE = 0, RETURN_ADDRESS_SIZE = 0 };

// A kernel stack is 16 KiB, or one page if that is more.
static __always_inline __u64 usual_registers_offset(void) {
  return (settings.page_size > 16384 ? settings.page_size : 16384) - bpf_core_type_size(struct pt_regs);
}

// The call's number takes only half of its word.
static __always_inline __u64 register_at(__u64 registers, int index) {
  __u64 word = read_kernel_word(registers + index * 8L);
  return __builtin_constant_p(index) && index == REG_SYSCALL ? (__u64)(__s64)(__s32)word : word;
}

// The kernel forgets the call before it looks for a signal. By then it has moved the pc back onto a call that it would
// restart, and a call that has failed for the signal's sake has its error.
__noinline long find_interrupted_call(__u64 registers) {
  const __u32 supervisor_call = 0xd4000001;
  enum { EINTR = 4, EPIPE = 32 };
  __s64 call = register_at(registers, REG_SYSCALL), result = register_at(registers, REG_RESULT);
  if (call >= 0) return call;
  __u64 around = read_user_word(register_at(registers, REG_PC) - 4);
  bool restarts = around >> 32 == supervisor_call && result == register_at(registers, REG_ARG1);
  bool has_failed = (__u32)around == supervisor_call && (result == -EINTR || result == -EPIPE);
  return restarts || has_failed ? (__s32)register_at(registers, REG_CALL_ASKED) : -1;
}

static __always_inline __u64 interrupted_call(__u64 registers) {
  return find_interrupted_call(as_number((void*)registers));
}

// The CPU ignores the top byte of an address. What would be left of a number that is no pointer is not taken for one.
static __always_inline __u64 untagged(__u64 address) {
  __u64 rest = address << 8 >> 8;
  return rest >= 0x10000 && rest >> 52 == 0 ? rest : address;
}

static __always_inline __u64 value_in_place(__u64 registers, __u64 place) {
  if (place < TG_FIRST_STACK_PLACE) return register_at(registers, place & 31);
  return read_user_word(register_at(registers, REG_SP) + 4 * (place - TG_FIRST_STACK_PLACE));
}

static __always_inline __u64 return_address(__u64 registers, __u64 slot) {
  return register_at(registers, REG_LINK) & settings.address_mask;
}

// A function keeps its return address where it likes, so only the depth of the stack can tell.
static __always_inline bool may_be_running(__u64 slot, __u64 caller) { return true; }

static __always_inline void restore_frame_pointer(struct tg_registers* registers, const struct tg_probe_site* site) {
  if (site->has_frame) registers->words[REG_FRAME] = read_user_word(registers->words[REG_FRAME]);
}

// No way out is conditional: each is a return itself.
static __always_inline bool condition_holds(__u32 condition, __u64 flags) { return false; }

static __always_inline bool is_32_bit(__u64 state) { return state & 0x10; }

// The thread register points past glibc's descriptor, whose size changes from version to version, and the kernel's copy
// of that register is as old as the last context switch. But glibc gives the kernel two addresses inside the
// descriptor: that of its list of robust mutexes, which has never moved, and that of the word to clear at the exit.
static __always_inline __u64 descriptor_by_list(struct task_struct* task) {
  enum { LIST_OFFSET = 0xe0 };
  struct task_struct___on_cpu* own = (void*)task;
  __u64 list = bpf_core_field_exists(own->robust_list) ? (__u64)BPF_CORE_READ(own, robust_list) : 0;
  return list ? list - LIST_OFFSET : 0;
}

// A new thread has yet to give its list, but its word is as far into its descriptor as its creator's is.
__noinline long descriptor_of(__u64 address) {
  enum { USUAL_WORD_OFFSET = 0xd0, LARGEST_DESCRIPTOR = 4096 };
  struct task_struct* task = (struct task_struct*)address;
  __u64 descriptor = descriptor_by_list(task);
  if (descriptor) return descriptor;
  __u64 word = (__u64)BPF_CORE_READ(task, clear_child_tid);
  if (!word) return BPF_CORE_READ((struct task_struct___on_cpu*)task, thread.uw.tp_value);
  __u64 offset = (__u64)BPF_CORE_READ(current_task(), clear_child_tid) - descriptor_by_list(current_task());
  return word - (offset < LARGEST_DESCRIPTOR ? offset : USUAL_WORD_OFFSET);
}

static __always_inline __u64 thread_pointer(struct task_struct* task) { return descriptor_of(as_number(task)); }

// The thread register points to the address of this table, and the first block that the table lists comes just after
// that word. So the word can be found past the descriptor, even in a program that has never been switched out.
__noinline long find_storage_table(__u64 address) {
  enum { SMALLEST_DESCRIPTOR = 1024, LARGEST_DESCRIPTOR = 4096, FIRST_BLOCK = 16, LARGEST_PADDING = 4096 };
  struct task_struct* task = (struct task_struct*)address;
  __u64 descriptor = descriptor_by_list(task);
  for (int size = SMALLEST_DESCRIPTOR; descriptor && size < LARGEST_DESCRIPTOR; size += 16) {
    __u64 table = read_user_word(descriptor + size);
    if (read_user_word(table + FIRST_BLOCK) - (descriptor + size + 16) < LARGEST_PADDING) return table;
  }
  return read_user_word(BPF_CORE_READ((struct task_struct___on_cpu*)task, thread.uw.tp_value));
}

static __always_inline __u64 storage_table(struct task_struct* task) { return find_storage_table(as_number(task)); }

// The error code is the exception's syndrome.
static __always_inline void read_trap(struct tg_fault* fault, struct task_struct* task) {
  fault->error_code = BPF_CORE_READ((struct task_struct___on_cpu*)task, thread.fault_code);
}

// The frame is 4,688 bytes under a frame record, and larger if the vector registers do not fit in it.
__noinline int has_signal_frame(__u64 low, __u64 top, __u64 pc, __u64 sp) {
  enum { FRAME_SIZE = 4688, SAVED_SP = 560, SAVED_PC = 568 };
  __u64 frame = ((top - 16) & ~15UL) - FRAME_SIZE;
  for (int i = 0; i < 512 && frame >= low; i++, frame -= 16) {
    if (read_user_word(frame + SAVED_PC) == pc && read_user_word(frame + SAVED_SP) == sp) return 1;
  }
  return 0;
}
