// What the programs on uprobes share: which function was hit, what its arguments are, and what it is about to return.
#pragma once

#include "arch/cpu.h"
#include "probe_sites.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct uprobe_task {
  unsigned long vaddr;
};

struct task_struct___probed {
  __u64 self_exec_id;
  struct uprobe_task* utask;
};

struct trace_uprobe {
  char* filename;
  unsigned long offset;
};
#pragma clang attribute pop

// The collector takes a file's sites out as it lets go of the file. Its probes take longer to go, and do nothing
// meanwhile.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, TG_PROBE_SITES);
  __type(key, __u64);
  __type(value, struct tg_probe_site);
} probe_sites SEC(".maps");

static __always_inline struct task_struct___probed* probed_task(void) { return (void*)bpf_get_current_task(); }

// The key of the perf uprobe that is running. The kernel points utask->vaddr at a struct whose first word is that
// probe. Inlined, its variables would take a caller past the 512 bytes that a chain of calls may have.
__noinline long key_of_perf_probe(void) {
  struct trace_uprobe* probe = (void*)read_kernel_word(BPF_CORE_READ(probed_task(), utask, vaddr));
  if (!bpf_core_field_exists(probe->offset)) return 0;
  char bits[2 * TG_SERIAL_BITS] = {};
  bpf_probe_read_kernel(bits, sizeof(bits), BPF_CORE_READ(probe, filename) + sizeof(TG_PROBE_PATH) - 1);
  __u64 serial = 0;
#pragma unroll
  for (int i = 0; i < TG_SERIAL_BITS; i++) serial |= (__u64)(~bits[2 * i + 1] & 1) << i;  // '.' is even, and '/' odd
  return serial << TG_SITE_OFFSET_BITS | BPF_CORE_READ(probe, offset);
}

static __always_inline const struct tg_probe_site* probed_site(void* ctx) {
  __u64 key = settings.has_cookies ? bpf_get_attach_cookie(ctx) : key_of_perf_probe();
  return bpf_map_lookup_elem(&probe_sites, &key);
}

// At a site that `enters`: the stack pointer as it was at the function's first instruction.
static __always_inline __u64 return_slot_at_entry(const struct tg_probe_site* site, const struct tg_registers* ctx) {
  return ctx->words[REG_SP] + site->depth;
}

// From TG_REGISTER_ARGUMENTS on, they lie on the stack, above any return address.
static __always_inline __u64 stack_argument_address(__u64 return_slot, __u64 position) {
  return return_slot + RETURN_ADDRESS_SIZE + 8 * (position - TG_REGISTER_ARGUMENTS);
}

// `registers` is a kernel address, and `places` is the site's.
static __always_inline __u64 function_argument(__u64 registers, __u64 places, __u64 return_slot, __u64 position) {
  if (position < TG_REGISTER_ARGUMENTS) return value_in_place(registers, places >> 8 * position & 255);
  return read_user_word(stack_argument_address(return_slot, position));
}

static __always_inline __u64 value_of(const struct tg_operand* operand, __u64 registers) {
  __u64 sum = (operand->base == TG_NO_REGISTER ? 0 : register_at(registers, operand->base)) + operand->offset;
  return operand->is_in_memory ? read_user_word(sum) : sum;
}

// Null unless the function is now on its way to return.
static __always_inline const struct tg_way_out* way_out(const struct tg_probe_site* site,
                                                        const struct tg_registers* ctx) {
  bool holds = site->condition == TG_ALWAYS || condition_holds(site->condition, ctx->words[REG_FLAGS]);
  const struct tg_way_out* way = holds ? &site->ways_out[1] : &site->ways_out[0];
  return way->exists ? way : 0;
}
