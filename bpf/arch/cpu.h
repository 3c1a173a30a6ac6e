// All that the kernel programs know of the CPU. Each file that this chooses from defines the same names.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/probe_sites.h"

#ifdef TG_ARM64
#include "arm64.h"
#else
#include "x86.h"
#endif

// How far a task's user registers lie from their usual place on its kernel stack, as under FRED or KASAN. The scan
// finds that out on kernels that can say.
__u64 registers_offset;

static __always_inline void learn_registers_offset(struct task_struct* task) {
  if (!bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs)) return;
  __u64 stack = (__u64)BPF_CORE_READ(task, stack);
  if (stack) registers_offset = as_number((void*)bpf_task_pt_regs(task)) - stack - usual_registers_offset();
}

static __always_inline __u64 registers_address(struct task_struct* task) {
  return (__u64)BPF_CORE_READ(task, stack) + usual_registers_offset() + registers_offset;
}

static __always_inline void read_registers(struct tg_registers* out, struct task_struct* task) {
  bpf_probe_read_kernel(out, sizeof(*out), (void*)registers_address(task));
}
