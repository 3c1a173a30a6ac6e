// What the test programs must write differently for each CPU.
#pragma once

#include <sys/syscall.h>

#ifdef __aarch64__
#define SYS_pause SYS_ppoll  // which is what glibc's pause calls
#define BREAKPOINT() __asm__ volatile("brk #0")
#define ILLEGAL_INSTRUCTION() __asm__ volatile(".inst 0")
#define DIVIDE_BY_ZERO() __asm__ volatile("udiv x0, x0, xzr" : : : "x0")
#define PUSH_ONTO(address) __asm__ volatile("mov sp, %0; str x0, [sp, #-16]!" : : "r"(address))
#define FOREIGN_INSTRUCTION() __asm__ volatile(".inst 0xc00800ff")  // SME's zero {za}
#else
#define BREAKPOINT() __asm__ volatile("int3")
#define ILLEGAL_INSTRUCTION() __builtin_trap()
#define DIVIDE_BY_ZERO() __asm__ volatile("div %0" : : "r"(0) : "eax", "edx")
#define PUSH_ONTO(address) __asm__ volatile("mov %0, %%rsp; push %%rax" : : "r"(address))
#define FOREIGN_INSTRUCTION() __asm__ volatile(".byte 0x62, 0xf2, 0x7d, 0x48, 0xc8, 0xc1")  // the Xeon Phi's vexp2ps
#endif
