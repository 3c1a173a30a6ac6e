// What a recorder keeps of CUDA driver calls. The kernel programs, the injected library and the collector all compile
// this file, so the two recorders cannot drift apart.
#pragma once

#include <linux/types.h>

#include "probes/arch/cpu.h"

enum {
  TG_CUDA_LAST_CALLS = 64,
  TG_CUDA_LAST_WORK = 2048,
  TG_CUDA_WORK_LOGS = 128,
  TG_CUDA_CONTEXT_STACK = 8,
  TG_CUDA_KNOWN_STREAMS = 16,
  TG_CUDA_ARGUMENTS = 4,
  TG_CUDA_TEXT_SIZE = 256,
  TG_CUDA_MAX_ROWS = 256,
  TG_CUDA_NO_RESULT = -1,
  TG_CUDA_NOT_INITIALIZED = 3,
  TG_CUDA_DEINITIALIZED = 4,
  TG_CUDA_NOT_READY = 600,
};

// The last rows stand for no export of the table in cuda_calls.h, and have an empty recipe.
enum {
  TG_CUDA_ROW_OTHER_CALL = 251,  // any other call, when it fails; its `values` hold its name
  TG_CUDA_ROW_ERROR_TEXT,        // this row and the rest are the functions that give the text of an error
};

// What a call does, and to what. timeline/cuda/state.h explains the values, and has them in the same order.
enum tg_cuda_verb {
  TG_CUDA_OTHER,
  TG_CUDA_INITIALIZE,
  TG_CUDA_MAKE,
  TG_CUDA_DESTROY,
  TG_CUDA_RETAIN,
  TG_CUDA_RELEASE,
  TG_CUDA_RESET,
  TG_CUDA_SET_CURRENT,
  TG_CUDA_PUSH,
  TG_CUDA_POP,
  TG_CUDA_LAUNCH,
  TG_CUDA_COPY,
  TG_CUDA_ORDER,
  TG_CUDA_SYNCHRONIZE,
  TG_CUDA_QUERY,
  TG_CUDA_BEGIN_CAPTURE,
  TG_CUDA_END_CAPTURE,
  TG_CUDA_SHARE,
  TG_CUDA_IMPORT,
  TG_CUDA_LOOK_UP,
};

enum tg_cuda_kind {
  TG_CUDA_NOTHING,
  TG_CUDA_CONTEXT,
  TG_CUDA_GREEN_CONTEXT,
  TG_CUDA_STREAM,
  TG_CUDA_EVENT,
  TG_CUDA_MODULE,
  TG_CUDA_KERNEL,
  TG_CUDA_GRAPH,
  TG_CUDA_MEMORY_HANDLE,
  TG_CUDA_RESERVATION,
  TG_CUDA_DEVICE_MEMORY,
  TG_CUDA_MANAGED_MEMORY,
  TG_CUDA_PINNED_MEMORY,
  TG_CUDA_MAPPED_MEMORY,
};

// Where an argument is kept in a call's record.
enum tg_cuda_slot {
  TG_SLOT_STREAM,
  TG_SLOT_OBJECT,
  TG_SLOT_ADDRESS,
  TG_SLOT_SOURCE,
  TG_SLOT_SIZE,
  TG_SLOT_NUMBER,  // a device or a descriptor
  TG_SLOTS,
};

// How an argument gives its value. From TG_READ_OUT_WORD on, it is a pointer that is followed only after a success.
enum tg_cuda_reading {
  TG_READ_NONE,
  TG_READ_WORD,
  TG_READ_INT,
  TG_READ_LAUNCH_CONFIG,
  TG_READ_IPC_HANDLE,
  TG_READ_OUT_WORD,
  TG_READ_OUT_INT,
  TG_READ_OUT_IPC_HANDLE,
  TG_READ_ALLOCATION_PROPERTIES,
  TG_READ_NAME,
};

// Layouts from cuda.h.
enum {
  TG_LAUNCH_CONFIG_STREAM = 32,
  TG_ALLOCATION_LOCATION = 8,
  TG_LOCATION_IS_DEVICE = 1,
  TG_IPC_HANDLE_SIZE = 64,
  TG_HANDLE_IS_DESCRIPTOR = 1,
};

struct tg_cuda_argument {
  __u8 reading;
  __u8 slot;
  __u8 position;  // 0 to 5 are the argument registers; from 6 on, the words above the return address
  __u8 offset;    // in CUPTI's parameter struct
};

struct tg_cuda_recipe {
  __u8 verb;
  __u8 kind;
  __u8 has_stream;
  __u8 hot;  // made at every step of a job, and not just as it sets up
  struct tg_cuda_argument arguments[TG_CUDA_ARGUMENTS];
  __u32 name_hash;  // of its export, up to the first underscore
};

#define TG_CUDA_HASH_STEP(hash, letter) ((hash)*31U + (__u8)(letter))

enum { TG_CUDA_NAME_SIZE = TG_SLOTS * 8 };  // of a name that is kept in a call's `values`

struct tg_cuda_call {
  __u64 began;
  __u64 ended;    // 0 if the return was not seen
  __u64 context;  // current at the entry
  __u64 caller;   // the return address, if known
  __u64 values[TG_SLOTS];
  __s32 result;
  __u32 row;
};

// One thread's. Only that thread writes it.
struct tg_cuda_log {
  __u64 count;  // of the calls ever put in `calls`
  __u32 is_open;
  __u32 depth;  // of the context stack
  __u64 credit;
  __u64 sticky_in;  // the context in which it last met a sticky error, plus one
  __u64 stream_epoch;
  __u32 asked_for_work_log;
  __u32 work_log;                     // its number plus one, or 0 if the thread has none
  __u64 pointers[TG_CUDA_ARGUMENTS];  // of the open call, to follow when it returns
  __u64 contexts[TG_CUDA_CONTEXT_STACK];
  __u64 streams[TG_CUDA_KNOWN_STREAMS];  // those whose use it has already announced
  struct tg_cuda_call open;
  struct tg_cuda_call calls[TG_CUDA_LAST_CALLS];
};

// The work that one thread has queued, and its successful waits for work. A training step queues far more than the
// thread's log holds. These are too large for every thread to have one, so a thread takes one from a pool.
struct tg_cuda_work_log {
  __u64 count;  // of the calls ever put in `calls`
  __u32 has_queued;
  __u32 waits_in_a_row;
  struct tg_cuda_call calls[TG_CUDA_LAST_WORK];
};

static inline void tg_cuda_clear_work(struct tg_cuda_work_log* work) {
  work->count = 0;
  work->has_queued = 0;
  work->waits_in_a_row = 0;
}

// A sticky error is one after which a context is of no more use. cuda.h says so of all these but the uncorrectable
// errors of memory (214) and of NVLink (220), which end a job just the same.
static inline int tg_cuda_is_sticky(int result) {
  return result == 214 || result == 220 || result == 226 || result == 700 || result == 702 || result == 710 ||
         (result >= 714 && result <= 719) || result == 721 || result == 810 || result == 911;
}

// The errors that are recorded whichever call returns them. Others are not, because healthy jobs provoke many on
// purpose, as when they ask whether a pointer is a device's.
static inline int tg_cuda_ends_jobs(int result) {
  return tg_cuda_is_sticky(result) || result == TG_CUDA_NOT_INITIALIZED;
}

// The end of a call that only queues work is not probed: it is the bulk of all calls, and its errors mostly come later.
static inline int tg_cuda_only_queues(int verb) {
  return verb == TG_CUDA_LAUNCH || verb == TG_CUDA_COPY || verb == TG_CUDA_ORDER;
}

// The injected library asks for its thread's stack by setting the thread's name to what it is already, with this as
// prctl's spare argument. That passes a hook that is there anyway, and with no collector it does nothing.
enum { TG_CUDA_STACK_REQUEST = 0x74677075 };
