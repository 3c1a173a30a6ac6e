// An import fails to find thousands of files. So each thread's last such failures stay here, until it fails itself.
#pragma once

#include "rings.h"

enum { ROUTINE_FAILURES = 4 };

struct routine_failures {
  __u64 next;
  struct tg_call calls[ROUTINE_FAILURES];
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1024);
  __type(key, __u32);
  __type(value, struct routine_failures);
} routine_failures SEC(".maps");

static __always_inline struct tg_call* next_routine_failure(void) {
  static const struct routine_failures none = {};
  __u32 tid = current_tid();
  struct routine_failures* own = bpf_map_lookup_elem(&routine_failures, &tid);
  if (!own && bpf_map_update_elem(&routine_failures, &tid, &none, BPF_NOEXIST) == 0)
    own = bpf_map_lookup_elem(&routine_failures, &tid);
  if (!own) return NULL;
  __u64 slot = own->next++ % ROUTINE_FAILURES;
  OPAQUE(slot);
  return slot < ROUTINE_FAILURES ? &own->calls[slot] : NULL;
}

// Hands over those of the current thread that are recent.
__noinline int write_routine_failures(void) {
  __u32 tid = current_tid();
  struct routine_failures* own = bpf_map_lookup_elem(&routine_failures, &tid);
  if (!own) return 0;
  __u64 now = bpf_ktime_get_ns();
  for (int i = 0; i < ROUTINE_FAILURES; i++) {
    struct tg_call* call = &own->calls[i];
    call->header.time = now;
    if (call->error && call->header.pid == current_pid() && now - call->made_at < 60 * SECONDS)
      bpf_ringbuf_output(&events, call, sizeof(*call), BPF_RB_NO_WAKEUP);
    call->error = 0;
  }
  return 0;
}

static __always_inline void forget_routine_failures(void) {
  __u32 tid = current_tid();
  bpf_map_delete_elem(&routine_failures, &tid);
}
