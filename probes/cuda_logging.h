// How a thread's log follows its calls, for both recorders. Most calls only overwrite the oldest in the log. Those
// that the timeline must not miss are also announced to the collector.
#pragma once

#include "cuda_records.h"

#define TG_INLINE static inline __attribute__((always_inline))

// The recorder defines these. They read the job's memory.
TG_INLINE __u64 tg_job_word(__u64 address);
TG_INLINE __s32 tg_job_int(__u64 address);

enum tg_cuda_news {
  TG_NEWS_NONE,
  TG_NEWS_LIFECYCLE,
  TG_NEWS_NOTABLE,  // an error, or the thread's first use of a stream
  TG_NEWS_STICKY,   // its first sticky error in this context
};

TG_INLINE void tg_cuda_keep(struct tg_cuda_call* call, __u64 slot, __u64 value) {
  __asm__ volatile("" : "+r"(slot));  // the BPF verifier must see the check on the register that is used
  if (slot < TG_SLOTS) call->values[slot] = value;
}

// An IPC handle is opaque, so a hash of it is enough to pair its two ends.
TG_INLINE __u64 tg_cuda_digest(__u64 address) {
  __u64 digest = 0xcbf29ce484222325;
  for (int at = 0; at < TG_IPC_HANDLE_SIZE; at += 8) {
    digest = (digest ^ tg_job_word(address + at)) * 0x9e3779b97f4a7c15;
    digest ^= digest >> 32;
  }
  return digest;
}

TG_INLINE __u64* tg_cuda_top(struct tg_cuda_log* log) { return &log->contexts[log->depth % TG_CUDA_CONTEXT_STACK]; }

TG_INLINE void tg_cuda_push(struct tg_cuda_log* log, __u64 context) {
  log->depth++;
  *tg_cuda_top(log) = context;
}

// What lies under the contexts that were seen to be pushed is unknown, which reads as none.
TG_INLINE void tg_cuda_pop(struct tg_cuda_log* log) {
  *tg_cuda_top(log) = 0;
  if (log->depth) log->depth--;
}

TG_INLINE void tg_cuda_set_current(struct tg_cuda_log* log, __u64 context) {
  if (log->depth) tg_cuda_pop(log);
  if (context) tg_cuda_push(log, context);
}

TG_INLINE void tg_cuda_open(struct tg_cuda_log* log, __u32 row, __u64 now, __u64 caller) {
  struct tg_cuda_call* call = &log->open;
  call->began = now;
  call->ended = 0;
  call->context = *tg_cuda_top(log);
  call->caller = caller;
  for (int slot = 0; slot < TG_SLOT_NUMBER; slot++) call->values[slot] = 0;
  call->values[TG_SLOT_NUMBER] = ~0ULL;
  call->result = TG_CUDA_NO_RESULT;
  call->row = row;
}

// For an IPC handle, which is passed by value, `raw` is where it lies.
TG_INLINE void tg_cuda_take(struct tg_cuda_log* log, const struct tg_cuda_argument* argument, int index, __u64 raw) {
  log->pointers[index] = raw;
  if (argument->reading >= TG_READ_OUT_WORD) return;
  if (argument->reading == TG_READ_INT) raw = (__s32)raw;
  if (argument->reading == TG_READ_LAUNCH_CONFIG && raw) raw = tg_job_word(raw + TG_LAUNCH_CONFIG_STREAM);
  if (argument->reading == TG_READ_IPC_HANDLE) raw = tg_cuda_digest(raw);
  tg_cuda_keep(&log->open, argument->slot, raw);
}

// After a success. Returns the address of the name that the call was given, or 0.
TG_INLINE __u64 tg_cuda_follow(struct tg_cuda_log* log, const struct tg_cuda_argument* argument, int index) {
  __u64 value = log->pointers[index];
  if (argument->reading < TG_READ_OUT_WORD || !value) return 0;
  if (argument->reading == TG_READ_NAME) return value;
  if (argument->reading == TG_READ_OUT_WORD) {
    value = tg_job_word(value);
  } else if (argument->reading == TG_READ_OUT_INT) {
    value = tg_job_int(value);
  } else if (argument->reading == TG_READ_OUT_IPC_HANDLE) {
    value = tg_cuda_digest(value);
  } else {
    __u64 location = tg_job_word(value + TG_ALLOCATION_LOCATION);
    value = (__u32)location == TG_LOCATION_IS_DEVICE ? location >> 32 : ~0ULL;
  }
  tg_cuda_keep(&log->open, argument->slot, value);
  return 0;
}

TG_INLINE void tg_cuda_track_context(struct tg_cuda_log* log, const struct tg_cuda_recipe* recipe) {
  if (recipe->kind != TG_CUDA_CONTEXT || log->open.result > 0) return;
  __u64 context = log->open.values[TG_SLOT_OBJECT];
  if (recipe->verb == TG_CUDA_SET_CURRENT) {
    tg_cuda_set_current(log, context);
  } else if (recipe->verb == TG_CUDA_PUSH || recipe->verb == TG_CUDA_MAKE) {
    tg_cuda_push(log, context);
  } else if (recipe->verb == TG_CUDA_POP || (recipe->verb == TG_CUDA_DESTROY && context == *tg_cuda_top(log))) {
    tg_cuda_pop(log);
  }
}

// A thread may announce 1,000 notable calls a second, and 256 at once.
TG_INLINE int tg_cuda_may_announce(struct tg_cuda_log* log) {
  const __u64 interval = 1000000;
  __u64 spent_until = log->credit > log->open.began ? log->credit : log->open.began;
  if (spent_until > log->open.began + 255 * interval) return 0;
  log->credit = spent_until + interval;
  return 1;
}

TG_INLINE int tg_cuda_is_first_use(struct tg_cuda_log* log, __u64 stream_epoch) {
  if (log->stream_epoch != stream_epoch) {
    log->stream_epoch = stream_epoch;
    __builtin_memset(log->streams, 0, sizeof(log->streams));
  }
  __u64 key = ~(log->open.values[TG_SLOT_STREAM] + 31 * log->open.context);
  __u64* known = &log->streams[(key * 0x9e3779b97f4a7c15 >> 40) % TG_CUDA_KNOWN_STREAMS];
  if (*known == key || !tg_cuda_may_announce(log)) return 0;
  *known = key;
  return 1;
}

TG_INLINE int tg_cuda_is_lifecycle(int verb) {
  return verb <= TG_CUDA_RESET ? verb != TG_CUDA_OTHER : verb >= TG_CUDA_BEGIN_CAPTURE;
}

TG_INLINE int tg_cuda_has_failed(const struct tg_cuda_call* call) {
  return call->result > 0 && call->result != TG_CUDA_NOT_READY;
}

// The runtime lets go of everything as the process exits, by when the driver may have shut down.
TG_INLINE int tg_cuda_is_late_cleanup(const struct tg_cuda_call* call, const struct tg_cuda_recipe* recipe) {
  return call->result == TG_CUDA_DEINITIALIZED && (recipe->verb == TG_CUDA_DESTROY || recipe->verb == TG_CUDA_RELEASE);
}

TG_INLINE void tg_cuda_append(struct tg_cuda_log* log, const struct tg_cuda_recipe* recipe) {
  const struct tg_cuda_call* call = &log->open;
  struct tg_cuda_call* last = &log->calls[(log->count - 1) % TG_CUDA_LAST_CALLS];
  int repeats_last = log->count > 0 && last->row == call->row;
  // A call whose end is not probed is closed as it begins, and once more if it is then seen to fail.
  if (repeats_last && last->began == call->began && last->result == TG_CUDA_NO_RESULT && tg_cuda_has_failed(call)) {
    *last = *call;
    return;
  }
  if (recipe->verb == TG_CUDA_QUERY && !tg_cuda_has_failed(call)) return;
  // A process unloads hundreds of modules as it exits. The first stands for them all.
  if (repeats_last && recipe->verb == TG_CUDA_DESTROY && recipe->kind == TG_CUDA_MODULE) return;
  log->calls[log->count % TG_CUDA_LAST_CALLS] = *call;
  tg_order_stores();
  log->count++;
}

// Whether the call that was just closed belongs in the thread's work log. That log stands still after a sticky error,
// so that the collector finds in it what led to the error.
TG_INLINE int tg_cuda_is_work(const struct tg_cuda_log* log, const struct tg_cuda_recipe* recipe) {
  if (log->open.result > 0 || log->sticky_in == log->open.context + 1) return 0;
  if (recipe->verb == TG_CUDA_SYNCHRONIZE || recipe->verb == TG_CUDA_QUERY) return log->open.result == 0;
  return tg_cuda_only_queues(recipe->verb);
}

TG_INLINE void tg_cuda_add_work(struct tg_cuda_work_log* work, const struct tg_cuda_call* call,
                                const struct tg_cuda_recipe* recipe) {
  const __u32 most_waits_in_a_row = 64;
  if (tg_cuda_only_queues(recipe->verb)) {
    work->has_queued = 1;
    work->waits_in_a_row = 0;
  } else if (work->has_queued && work->waits_in_a_row >= most_waits_in_a_row) {
    // A polling loop must not push the thread's launches out. To forget a wait can only leave more of them suspect.
    work->calls[(work->count - 1) % TG_CUDA_LAST_WORK] = *call;
    return;
  } else {
    work->waits_in_a_row++;
  }
  work->calls[work->count % TG_CUDA_LAST_WORK] = *call;
  tg_order_stores();
  work->count++;
}

// Moves the open call, with its result and outputs filled in, to the log; `log->open` still holds it afterwards.
// `stream_epoch` is the process's. It changes whenever a stream's handle may have changed its meaning.
TG_INLINE enum tg_cuda_news tg_cuda_close(struct tg_cuda_log* log, const struct tg_cuda_recipe* recipe,
                                          __u64* stream_epoch) {
  const struct tg_cuda_call* call = &log->open;
  if (tg_cuda_is_late_cleanup(call, recipe)) {
    log->is_open = 0;
    return TG_NEWS_NONE;
  }
  int failed = tg_cuda_has_failed(call);
  tg_cuda_append(log, recipe);
  log->is_open = 0;
  tg_cuda_track_context(log, recipe);

  if (failed && tg_cuda_is_sticky(call->result) && log->sticky_in != call->context + 1) {
    log->sticky_in = call->context + 1;
    return TG_NEWS_STICKY;
  }
  if (tg_cuda_is_lifecycle(recipe->verb) && (!failed || recipe->verb == TG_CUDA_INITIALIZE)) {
    if (recipe->kind == TG_CUDA_CONTEXT || recipe->kind == TG_CUDA_STREAM) __sync_fetch_and_add(stream_epoch, 1);
    if (recipe->kind == TG_CUDA_CONTEXT) log->sticky_in = 0;
    return TG_NEWS_LIFECYCLE;
  }
  if (failed) return tg_cuda_may_announce(log) ? TG_NEWS_NOTABLE : TG_NEWS_NONE;
  return recipe->has_stream && tg_cuda_is_first_use(log, *(volatile __u64*)stream_epoch) ? TG_NEWS_NOTABLE
                                                                                         : TG_NEWS_NONE;
}
