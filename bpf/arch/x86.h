// All that the kernel programs know of x86-64.
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
  unsigned long fsbase;
  unsigned long trap_nr;
  unsigned long error_code;
};

struct task_struct___on_cpu {
  struct thread_struct thread;
};
#pragma clang attribute pop

// Indexes into pt_regs.
enum {
  REG_ARG4 = 7,
  REG_ARG3 = 12,
  REG_ARG2 = 13,
  REG_ARG1 = 14,
  REG_SYSCALL = 15,
  REG_PC = 16,
  REG_MODE = 17,
  REG_FLAGS = 18,
  REG_SP = 19,
};

enum {
  SYS_READ = 0,
  SYS_CLOSE = 3,
  SYS_MMAP = 9,
  SYS_MUNMAP = 11,
  SYS_BRK = 12,
  SYS_READV = 19,
  SYS_MREMAP = 25,
  SYS_MADVISE = 28,
  SYS_ALARM = 37,
  SYS_CONNECT = 42,
  SYS_RECVFROM = 45,
  SYS_SENDMSG = 46,
  SYS_RECVMSG = 47,
  SYS_BIND = 49,
  SYS_EXIT = 60,
  SYS_PRCTL = 157,
  SYS_FUTEX = 202,
  SYS_EXIT_GROUP = 231,
  SYS_EXIT_GROUP_32_BIT = 252,
  SYS_RECVMMSG = 299,
  SYS_SENDMMSG = 307,
  SYS_PIDFD_GETFD = 438,
};

// The system calls that reach outside a process: each with its number, the kernel's name for it, where its subject is,
// and what it does if it succeeds. See calls.h.
// clang-format off
#define TG_OUTSIDE_CALLS(CALL) \
  CALL(0, read, ON_FILE, NOTHING) CALL(1, write, ON_FILE, NOTHING) CALL(2, open, ON_PATH, OPENS) \
  CALL(3, close, ON_FILE, CLOSES) CALL(4, newstat, ON_PATH, NOTHING) CALL(6, newlstat, ON_PATH, NOTHING) \
  CALL(8, lseek, ON_FILE, SEEKS) CALL(17, pread64, ON_FILE, NOTHING) CALL(18, pwrite64, ON_FILE, NOTHING) \
  CALL(19, readv, ON_FILE, NOTHING) CALL(20, writev, ON_FILE, NOTHING) CALL(21, access, ON_PATH, NOTHING) \
  CALL(37, alarm, ON_NOTHING, ARMS) CALL(38, setitimer, ON_NOTHING, ARMS) CALL(40, sendfile64, ON_FILE, NOTHING) \
  CALL(42, connect, ON_ADDRESS, CONNECTS) CALL(43, accept, ON_FILE, ACCEPTS) CALL(44, sendto, ON_FILE, NOTHING) \
  CALL(45, recvfrom, ON_FILE, RECEIVES) CALL(46, sendmsg, ON_FILE, NOTHING) CALL(47, recvmsg, ON_FILE, RECEIVES) \
  CALL(49, bind, ON_ADDRESS, BINDS) CALL(50, listen, ON_FILE, LISTENS) CALL(55, getsockopt, ON_FILE, ASKS_OUTCOME) \
  CALL(73, flock, ON_FILE, NOTHING) CALL(74, fsync, ON_FILE, NOTHING) CALL(75, fdatasync, ON_FILE, NOTHING) \
  CALL(76, truncate, ON_PATH, TRUNCATES) CALL(77, ftruncate, ON_FILE, TRUNCATES) CALL(82, rename, ON_PATH, RENAMES) \
  CALL(83, mkdir, ON_PATH, MAKES) CALL(84, rmdir, ON_PATH, REMOVES) CALL(87, unlink, ON_PATH, REMOVES) \
  CALL(217, getdents64, ON_FILE, NOTHING) CALL(223, timer_settime, ON_NOTHING, ARMS) \
  CALL(257, openat, ON_PATH_AT, OPENS) CALL(258, mkdirat, ON_PATH_AT, MAKES) \
  CALL(262, newfstatat, ON_PATH_AT, NOTHING) CALL(263, unlinkat, ON_PATH_AT, REMOVES) \
  CALL(264, renameat, ON_PATH_AT, RENAMES) CALL(285, fallocate, ON_FILE, NOTHING) CALL(288, accept4, ON_FILE, ACCEPTS) \
  CALL(316, renameat2, ON_PATH_AT, RENAMES) CALL(332, statx, ON_PATH_AT, NOTHING)
// clang-format on

enum {
  RED_ZONE = 128,
  RETURN_ADDRESS_SIZE = 8,  // that a call pushes
  USER32_CS = 0x23,
  KERNEL_STACK_SIZE = 16384,
};

static __always_inline __u64 usual_registers_offset(void) { return KERNEL_STACK_SIZE - sizeof(struct tg_registers); }

static __always_inline __u64 register_at(__u64 registers, int index) {
  return read_kernel_word(registers + index * 8L);
}

// The system call that the current thread was in when a signal came for it or for its process.
static __always_inline __u64 interrupted_call(__u64 registers) { return register_at(registers, REG_SYSCALL); }

static __always_inline __u64 untagged(__u64 address) { return address; }

static __always_inline __u64 value_in_place(__u64 registers, __u64 place) { return register_at(registers, place & 31); }

// At the start of a function, whose stack pointer was then `slot`.
static __always_inline __u64 return_address(__u64 registers, __u64 slot) { return read_user_word(slot); }

// Whether the function that began with that stack pointer and that return address may still be running.
static __always_inline bool may_be_running(__u64 slot, __u64 caller) { return read_user_word(slot) == caller; }

static __always_inline void restore_frame_pointer(struct tg_registers* registers, const struct tg_probe_site* site) {}

// Whether a conditional jump is taken. Its odd conditions are the opposites of the even ones.
static __always_inline bool condition_holds(__u32 condition, __u64 flags) {
  __u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1;
  __u64 overflow = flags >> 11 & 1, less = sign ^ overflow;
  __u64 even = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 |
               (less | zero) << 7;
  return (even >> (condition >> 1 & 7) ^ condition) & 1;
}

static __always_inline bool is_32_bit(__u64 cs) { return (cs & 0xffff) == USER32_CS; }

// The thread's pthread_t, which is the address of its descriptor.
static __always_inline __u64 thread_pointer(struct task_struct* task) {
  return BPF_CORE_READ((struct task_struct___on_cpu*)task, thread.fsbase);
}

// glibc's table of a thread's blocks of thread-local storage.
static __always_inline __u64 storage_table(struct task_struct* task) {
  return read_user_word(thread_pointer(task) + 8);
}

static __always_inline void read_trap(struct tg_fault* fault, struct task_struct* task) {
  fault->trap = BPF_CORE_READ((struct task_struct___on_cpu*)task, thread.trap_nr);
  fault->error_code = BPF_CORE_READ((struct task_struct___on_cpu*)task, thread.error_code);
}

// Whether a signal frame that saved `pc` and `sp` lies between `low` and `top`. The kernel puts it under the FPU
// state, which is aligned to 64 bytes and takes 512 bytes to 12 KiB, depending on the CPU.
__noinline int has_signal_frame(__u64 low, __u64 top, __u64 pc, __u64 sp) {
  enum { FRAME_SIZE = 456, SAVED_SP = 168, SAVED_PC = 176 };
  __u64 frame = ((top - 512) & ~63UL) - FRAME_SIZE;
  for (int i = 0; i < 192 && frame >= low; i++, frame -= 64) {
    if (read_user_word(frame + SAVED_PC) == pc && read_user_word(frame + SAVED_SP) == sp) return 1;
  }
  return 0;
}
