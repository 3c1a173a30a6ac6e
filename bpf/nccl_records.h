// What the uprobes on libnccl share with the collector.
#pragma once

#include "probes/nccl_calls.h"

enum {
  TG_NCCL_COMMUNICATORS = 512,
  TG_NCCL_LAST_CALLS = 256,
  TG_NCCL_PEERS = 256,
  TG_NCCL_AWAITED = 8,
};

// Names a log. A handle would not do, because it comes late and is given out again.
struct tg_nccl_key {
  __u32 pid;
  __u32 tid;
  __u64 began;
};

// The key of the maps that lead to a log. `value` is a handle, a tid, or 0 for the process itself.
struct tg_nccl_owner {
  __u64 pid;
  __u64 value;
};

struct tg_nccl_call {
  __u64 time;
  __u64 number;  // among the collectives, the splits, or the sends to or receives from one peer; 0 if not counted
  __u64 count;
  __u64 stream;
  __u32 tid;
  __s32 peer;
  __s32 reduction;
  __u16 type;
  __u16 row;
};

enum tg_nccl_stage { TG_NCCL_MAKING, TG_NCCL_MADE, TG_NCCL_FAILED, TG_NCCL_DESTROYED, TG_NCCL_ABORTED };

// One rank's communicator. NCCL lets only one thread use it at a time, so it has one writer.
struct tg_nccl_log {
  __u64 logged;  // all the calls ever put in `calls`
  __u64 handle;
  __u64 id;      // 0 if it is not known
  __u64 parent;  // the `began` of the communicator that it was split from, or 0
  __u64 split;   // which of the parent's splits made it
  __u64 ended;
  __u64 collectives;
  __u64 splits;
  __s32 size;  // 0 if it is not known, and the rank is not either
  __s32 rank;
  __s32 color;
  __s32 key;
  __u32 stage;
  __s32 error;
  __u32 sent[TG_NCCL_PEERS];
  __u32 received[TG_NCCL_PEERS];
  struct tg_nccl_call calls[TG_NCCL_LAST_CALLS];
};

// A call that makes a communicator.
struct tg_nccl_making {
  struct tg_nccl_key log;
  __u64 output;       // where NCCL is to put the handle
  __u64 return_slot;  // where the call's return address belongs on the stack
};

// A process's communicators whose handles have not been seen yet.
struct tg_nccl_awaited {
  __u32 added;
  __u32 found;
  struct tg_nccl_making makings[TG_NCCL_AWAITED];
};
