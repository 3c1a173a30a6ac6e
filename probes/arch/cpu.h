// What the kernel programs, the injected library and the collector must all know of the CPU.
#pragma once

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define TG_ARM64 1
#endif

#ifdef TG_ARM64
enum {
  TG_REGISTER_COUNT = 36,  // the words of pt_regs that are kept
  TG_NO_REGISTER = 63,
  TG_REGISTER_ARGUMENTS = 8,
  TG_STRUCTS_BY_REFERENCE = 1,  // a large struct is passed as the address of a copy, and not on the stack
  TG_FIRST_PRESERVED = 19,      // the registers of a blocked thread that unwinding needs: x19 to x29, and the link
  TG_PRESERVED_COUNT = 12,
};
#define TG_SYSCALL_PREFIX "__arm64_sys_"
#define TG_FIRST_GLIBC "GLIBC_2.17"
#else
enum {
  TG_REGISTER_COUNT = 21,
  TG_NO_REGISTER = 31,
  TG_REGISTER_ARGUMENTS = 6,
  TG_STRUCTS_BY_REFERENCE = 0,
  TG_FIRST_PRESERVED = 0,
  TG_PRESERVED_COUNT = 6,
};
#define TG_SYSCALL_PREFIX "__x64_sys_"
#define TG_FIRST_GLIBC "GLIBC_2.2.5"
#endif

// Other CPUs see the stores before this ahead of those after it.
static inline __attribute__((always_inline)) void tg_order_stores(void) {
#if !defined(TG_ARM64)
  __asm__ volatile("" ::: "memory");  // x86 keeps their order by itself
#elif defined(__bpf__)
  // BPF has no fence, but its exchange is fully ordered.
  volatile unsigned long long word = 0;
  __sync_lock_test_and_set(&word, 1);
#else
  __atomic_thread_fence(__ATOMIC_RELEASE);
#endif
}
