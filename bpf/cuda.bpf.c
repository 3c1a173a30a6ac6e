// Uprobes on libcuda. This object is loaded only once a libcuda is found, and has a ring of its own, so that a flood of
// CUDA calls cannot push out a fork. Only the stack at a sticky error, and the Python frames at an allocation, go
// through the main object's maps.
#include "cuda_probe_records.h"
#include "probes/cuda_logging.h"
#include "snapshots.h"
#include "uprobes.h"

const volatile struct tg_cuda_settings cuda = {};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, TG_CUDA_RING_SIZE);
} announcements SEC(".maps");

// Before Linux 6.1 it is allocated up front, since a tracing program that allocates makes the kernel warn.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, TG_CUDA_THREADS);
  __type(key, struct tg_cuda_thread_key);
  __type(value, struct tg_cuda_thread);
} threads SEC(".maps");

// The collector sizes this pool, fills the queue, and puts a number back in it when a thread has ended.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct tg_cuda_work_log);
} work_logs SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_QUEUE);
  __uint(max_entries, TG_CUDA_WORK_LOGS);
  __uint(value_size, sizeof(__u32));
} free_work_logs SEC(".maps");

enum { EPOCHS = 256 };

struct tg_cuda_thread blank_thread;
__u64 stream_epochs[EPOCHS];  // by pid; two processes that share one only announce a little more
__u64 lost_calls;
__u32 drivers_log_errors;  // every probed driver has a probe on its error log
__u32 bystander_seen;      // an untraced process has paid for a hot probe
__u32 narrowed;            // the collector has replaced the hot probes for all pids with some for each process

TG_INLINE __u64 tg_job_word(__u64 address) { return read_user_word(address); }

TG_INLINE __s32 tg_job_int(__u64 address) {
  __s32 value = -1;
  return bpf_probe_read_user(&value, sizeof(value), (void*)address) ? -1 : value;
}

static __always_inline struct tg_cuda_thread_key current_key(void) {
  return (struct tg_cuda_thread_key){current_pid(), current_tid()};
}

static __always_inline const struct tg_cuda_recipe* recipe_of(__u64 row) {
  OPAQUE(row);
  return (const struct tg_cuda_recipe*)&cuda.recipes[row % TG_CUDA_MAX_ROWS];
}

// Stacks are for the calls that make and destroy things: 200 a second, and 128 at once.
#define STACK_INTERVAL (5 * MILLISECONDS)

static __always_inline bool has_stack_credit(const struct tg_cuda_thread* thread, __u64 now) {
  return thread->stack_credit <= now + 127 * STACK_INTERVAL;
}

static __always_inline bool may_copy_stack(struct tg_cuda_thread* thread, __u64 now) {
  if (!has_stack_credit(thread, now)) return false;
  thread->stack_credit = (thread->stack_credit > now ? thread->stack_credit : now) + STACK_INTERVAL;
  return true;
}

// The line that made or freed an allocation is far above the short stack. The collector joins these frames to that
// stack by the time at which the call ended. They never take more than a quarter of the main ring.
static __always_inline void write_allocating_line(const struct tg_cuda_thread* thread, __u64 ids) {
  const __u32 depth = 32;
  const struct tg_cuda_recipe* recipe = recipe_of(thread->log.open.row);
  __u64 ended = thread->log.open.ended;
  if (recipe->kind < TG_CUDA_RESERVATION || recipe->hot || thread->log.open.result != 0) return;
  if (has_stack_credit(thread, ended) && bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < settings.event_ring_size / 4)
    write_python_stack(ROUTINE, ids, ended, thread_pointer(current_task()), depth);
}

// Writes the call that the current thread has just closed. `registers` is 0 unless they are its caller's.
__noinline int announce(__u64 news, __u64 name, __u64 registers) {
  struct tg_cuda_thread_key key = current_key();
  struct tg_cuda_thread* thread = bpf_map_lookup_elem(&threads, &key);
  if (!thread) return 0;
  const struct tg_cuda_recipe* recipe = recipe_of(thread->log.open.row);
  __u64 now = bpf_ktime_get_ns();
  __u64 used = bpf_ringbuf_query(&announcements, BPF_RB_AVAIL_DATA);
  // The last half of the ring is for lifecycle calls.
  if (news == TG_NEWS_NOTABLE && used > TG_CUDA_RING_SIZE / 2) {
    __sync_fetch_and_add(&lost_calls, 1);
    return 0;
  }
  bool wants_stack = news == TG_NEWS_STICKY || (news == TG_NEWS_LIFECYCLE && !recipe->hot &&
                                                recipe->verb != TG_CUDA_LOOK_UP && used < TG_CUDA_RING_SIZE / 4);

  struct tg_cuda_record* record;
  __u32 kind = TG_CUDA_PLAIN;
  if (name) {
    kind = TG_CUDA_NAMED;
    record = bpf_ringbuf_reserve(&announcements, offsetof(struct tg_cuda_record, text) + TG_CUDA_TEXT_SIZE, 0);
    if (record) bpf_probe_read_user_str(record->text, sizeof(record->text), (void*)name);
  } else if (registers && wants_stack && (news == TG_NEWS_STICKY || may_copy_stack(thread, now))) {
    kind = TG_CUDA_WITH_STACK;
    record = bpf_ringbuf_reserve(&announcements, sizeof(*record), 0);
    if (record) read_short_stack(&record->stack, registers);
  } else {
    record = bpf_ringbuf_reserve(&announcements, offsetof(struct tg_cuda_record, text), 0);
  }
  if (!record) {
    __sync_fetch_and_add(&lost_calls, 1);
    return 0;
  }
  record->header = (struct tg_header){.time = now, .kind = kind, .pid = key.pid, .tid = key.tid};
  record->call = thread->log.open;
  bool urgent = recipe->verb == TG_CUDA_INITIALIZE || used > TG_CUDA_RING_SIZE / 8;
  bpf_ringbuf_submit(record, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
  if (news != TG_NEWS_STICKY) return 0;

  // The calls that clean up after the error are about to overwrite the launches that led to it.
  thread->header = (struct tg_header){.time = now + 1, .kind = TG_CUDA_STICKY_LOG, .pid = key.pid, .tid = key.tid};
  if (bpf_ringbuf_output(&announcements, thread, sizeof(*thread), BPF_RB_FORCE_WAKEUP))
    __sync_fetch_and_add(&lost_calls, 1);
  return 0;
}

// Adds the call that the thread has just closed to its work log, if it belongs there.
__noinline int keep_work(__u64 ids) {
  struct tg_cuda_thread_key key = {ids >> 32, ids};
  struct tg_cuda_thread* thread = bpf_map_lookup_elem(&threads, &key);
  if (!thread) return 0;
  struct tg_cuda_log* log = &thread->log;
  const struct tg_cuda_recipe* recipe = recipe_of(log->open.row);
  if (!tg_cuda_is_work(log, recipe)) return 0;
  __u32 number = log->work_log - 1;
  bool is_first = !log->asked_for_work_log;
  log->asked_for_work_log = 1;
  if (is_first && bpf_map_pop_elem(&free_work_logs, &number)) return 0;
  struct tg_cuda_work_log* work = bpf_map_lookup_elem(&work_logs, &number);
  if (!work) return 0;
  if (is_first) {
    tg_cuda_clear_work(work);
    log->work_log = number + 1;
  }
  tg_cuda_add_work(work, &log->open, recipe);
  return 0;
}

// Each step that branches is a global function, which the verifier checks once.
__noinline int close_call(__u64 ids, __u64 name, __u64 registers) {
  struct tg_cuda_thread_key key = {ids >> 32, ids};
  struct tg_cuda_thread* thread = bpf_map_lookup_elem(&threads, &key);
  if (!thread) return 0;
  enum tg_cuda_news news =
      tg_cuda_close(&thread->log, recipe_of(thread->log.open.row), &stream_epochs[(ids >> 32) % EPOCHS]);
  keep_work(ids);
  if (news != TG_NEWS_NONE) announce(news, name, registers);
  return news;
}

static __always_inline __u64 raw_argument(__u64 registers, __u64 places, __u64 slot,
                                          const struct tg_cuda_argument* argument) {
  __u64 position = argument->position;
  if (argument->reading == TG_READ_IPC_HANDLE && position >= TG_REGISTER_ARGUMENTS)
    return stack_argument_address(slot, position);
  return function_argument(registers, places, slot, position);
}

__noinline int open_call(__u64 ids, __u64 row, __u64 registers, __u64 places, __u64 slot) {
  struct tg_cuda_thread_key key = {ids >> 32, ids};
  struct tg_cuda_thread* thread = bpf_map_lookup_elem(&threads, &key);
  if (!thread) return 0;
  const struct tg_cuda_recipe* recipe = recipe_of(row);
  tg_cuda_open(&thread->log, row, bpf_ktime_get_ns(), return_address(registers, slot));
#pragma unroll
  for (int i = 0; i < TG_CUDA_ARGUMENTS; i++) {
    const struct tg_cuda_argument* argument = &recipe->arguments[i];
    if (argument->reading == TG_READ_NONE) break;
    tg_cuda_take(&thread->log, argument, i, raw_argument(registers, places, slot, argument));
  }
  thread->return_slot = slot;
  thread->log.is_open = 1;
  return 0;
}

// As a function begins, the registers that it must preserve are its caller's. So these are what the caller will have
// once it has returned, and a call's stack starts from them.
static __always_inline void keep_callers_registers(struct tg_cuda_thread* thread, struct tg_registers* ctx,
                                                   const struct tg_probe_site* site) {
  __u64 slot = return_slot_at_entry(site, ctx);
  bpf_probe_read_kernel(&thread->registers, sizeof(thread->registers), (void*)as_number(ctx));
  thread->registers.words[REG_PC] = return_address(as_number(ctx), slot);
  thread->registers.words[REG_SP] = slot + RETURN_ADDRESS_SIZE;
  restore_frame_pointer(&thread->registers, site);
}

// Reads what the call has written through its arguments, and returns the address of a name among them. Inlined, its
// variables would take the deepest chain of calls past the 512 bytes of stack that it may have.
static __noinline __u64 follow_arguments(struct tg_cuda_log* log) {
  const struct tg_cuda_recipe* recipe = recipe_of(log->open.row);
  __u64 name = 0;
#pragma unroll
  for (int i = 0; i < TG_CUDA_ARGUMENTS; i++) {
    if (recipe->arguments[i].reading == TG_READ_NONE) break;
    name |= tg_cuda_follow(log, &recipe->arguments[i], i);
  }
  return name;
}

// Closes the open call with its result.
__noinline int end_call(__u64 ids, __u64 result) {
  struct tg_cuda_thread_key key = {ids >> 32, ids};
  struct tg_cuda_thread* thread = bpf_map_lookup_elem(&threads, &key);
  if (!thread) return 0;
  struct tg_cuda_log* log = &thread->log;
  log->open.ended = bpf_ktime_get_ns();
  log->open.result = result;
  __u64 name = log->open.result == 0 ? follow_arguments(log) : 0;
  write_allocating_line(thread, ids);
  __u64 registers = as_number(&thread->registers);
  if (close_call(ids, name, registers) == TG_NEWS_STICKY) write_cuda_error_stack(registers);
  return 0;
}

static __always_inline void note_bystander(void) {
  if (bystander_seen) return;
  bystander_seen = 1;
  struct tg_header wakeup = {};  // clang 14 can drop the store above if it copies a constant struct
  wakeup.kind = TG_CUDA_WAKEUP;
  bpf_ringbuf_output(&announcements, &wakeup, sizeof(wakeup), BPF_RB_FORCE_WAKEUP);
}

// The current thread's state, made afresh at its first call in each program. Null if there is no room.
static __always_inline struct tg_cuda_thread* current_thread(void) {
  struct tg_cuda_thread_key key = current_key();
  __u64 program = BPF_CORE_READ(probed_task(), self_exec_id);
  struct tg_cuda_thread* thread = bpf_map_lookup_elem(&threads, &key);
  if (thread && thread->program == program) return thread;
  if (thread && thread->log.work_log) {
    __u32 number = thread->log.work_log - 1;
    bpf_map_push_elem(&free_work_logs, &number, 0);
  }
  bpf_map_update_elem(&threads, &key, &blank_thread, BPF_ANY);
  thread = bpf_map_lookup_elem(&threads, &key);
  if (thread) {
    thread->program = program;
  } else {
    __sync_fetch_and_add(&lost_calls, 1);
  }
  return thread;
}

// A call from within another is the driver's own business. Otherwise an exception or a longjmp has left the open one,
// which this closes.
static __always_inline bool is_inside_a_call(struct tg_cuda_thread* thread, __u64 ids, __u64 slot) {
  if (!thread->log.is_open) return false;
  if (slot < thread->return_slot && may_be_running(thread->return_slot, thread->log.open.caller)) return true;
  close_call(ids, 0, 0);
  return false;
}

// One instruction can be both where a call begins and a way out of it.
static __always_inline int pass_site(struct tg_registers* ctx, bool records, bool hot) {
  struct tg_cuda_thread_key key = current_key();
  if (!find_process(key.pid)) {
    if (hot) note_bystander();
    return 0;
  }
  const struct tg_probe_site* site = probed_site(ctx);
  struct tg_cuda_thread* thread = site ? current_thread() : NULL;
  if (!thread) return 0;
  __u64 ids = (__u64)key.pid << 32 | key.tid;
  __u64 slot = return_slot_at_entry(site, ctx);
  if (site->enters && records && !is_inside_a_call(thread, ids, slot)) {
    open_call(ids, site->row, as_number(ctx), site->places, slot);
    if (site->has_ways_out) {
      keep_callers_registers(thread, ctx, site);
    } else {
      close_call(ids, 0, 0);
    }
  }
  const struct tg_way_out* way = thread->log.is_open ? way_out(site, ctx) : NULL;
  if (way && value_of(&way->return_slot, as_number(ctx)) == thread->return_slot)
    end_call(ids, value_of(&way->result, as_number(ctx)));
  return 0;
}

SEC("uprobe")
int enter_cold(struct tg_registers* ctx) { return pass_site(ctx, true, false); }

// Both kinds of hot probe are in place for a moment, and only one may record the start of a call.
SEC("uprobe")
int enter_hot_of_all(struct tg_registers* ctx) { return pass_site(ctx, !narrowed, !narrowed); }

SEC("uprobe")
int enter_hot_of_one(struct tg_registers* ctx) { return pass_site(ctx, narrowed, false); }

// The two programs below see the errors of calls whose ends are not probed, and cost a job nothing while its calls
// succeed. Each is at the start of a function that runs only after a failure.

// Returns the hash of the export's name in a message of the driver's, or 0 if the message is about something else.
__noinline int hash_of_failed_call(__u64 format) {
  char text[sizeof(TG_CUDA_ERROR_FORMAT) + TG_CUDA_NAME_SIZE] = {};
  if (bpf_probe_read_user_str(text, sizeof(text), (void*)format) < 0) return 0;
  int at = 0;
#pragma unroll
  for (; at < sizeof(TG_CUDA_ERROR_FORMAT) - 1; at++) {
    if (text[at] != TG_CUDA_ERROR_FORMAT[at]) return 0;
  }
  __u32 hash = 0;
#pragma unroll
  for (; at < sizeof(text); at++) {
    if (text[at] == '\0' || text[at] == '_') break;
    hash = TG_CUDA_HASH_STEP(hash, text[at]);
  }
  return hash;
}

// capture/arch/cuda_error_log.h describes the function that this is attached to.
SEC("uprobe")
int enter_error_log(struct tg_registers* ctx) {
  struct tg_cuda_thread_key key = current_key();
  const struct tg_probe_site* site = find_process(key.pid) ? probed_site(ctx) : NULL;
  if (!site) return 0;
  __u64 slot = return_slot_at_entry(site, ctx);
  __u64 format = function_argument(as_number(ctx), site->places, slot, 2);
  int result = function_argument(as_number(ctx), site->places, slot, 3);
  __u32 hash = hash_of_failed_call(format);
  if (!hash || result <= 0 || result == TG_CUDA_NOT_READY) return 0;
  struct tg_cuda_thread* thread = current_thread();
  __u64 ids = (__u64)key.pid << 32 | key.tid;
  if (!thread || is_inside_a_call(thread, ids, slot)) return 0;
  struct tg_cuda_log* log = &thread->log;
  // Most often it is the call that the thread was last seen to begin, whose way out may have told of it already.
  bool is_last_call = recipe_of(log->open.row)->name_hash == hash;
  if (is_last_call && log->open.result == result) return 0;
  if (!is_last_call || log->open.result != TG_CUDA_NO_RESULT) {
    if (!tg_cuda_ends_jobs(result)) return 0;
    tg_cuda_open(log, TG_CUDA_ROW_OTHER_CALL, bpf_ktime_get_ns(), 0);
    bpf_probe_read_user_str(log->open.values, TG_CUDA_NAME_SIZE, (void*)format + sizeof(TG_CUDA_ERROR_FORMAT) - 1);
  }
  keep_callers_registers(thread, ctx, site);
  return end_call(ids, result);
}

// A program that asks for the text of an error has most likely just been given that error. This is for what the
// driver's log lacks: TG_CUDA_NOT_INITIALIZED, and everything on a driver from before CUDA 12.9.
SEC("uprobe")
int enter_error_text(struct tg_registers* ctx) {
  const __u64 table_pace = 10000000;
  struct tg_cuda_thread_key key = current_key();
  const struct tg_probe_site* site = find_process(key.pid) ? probed_site(ctx) : NULL;
  if (!site) return 0;
  __u64 slot = return_slot_at_entry(site, ctx);
  int result = function_argument(as_number(ctx), site->places, slot, 0);
  struct tg_cuda_thread* thread = result ? current_thread() : NULL;
  if (!thread) return 0;
  __u64 now = bpf_ktime_get_ns();
  // A program that asks for one error after another is making a table of them.
  bool makes_table = thread->text_asked_at && now - thread->text_asked_at < table_pace;
  thread->text_asked_at = now;
  if (makes_table || !tg_cuda_ends_jobs(result) || (drivers_log_errors && result != TG_CUDA_NOT_INITIALIZED)) return 0;
  __u64 ids = (__u64)key.pid << 32 | key.tid;
  if (is_inside_a_call(thread, ids, slot) || thread->log.open.result == result) return 0;
  tg_cuda_open(&thread->log, site->row, now, 0);
  keep_callers_registers(thread, ctx, site);
  return end_call(ids, result);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
