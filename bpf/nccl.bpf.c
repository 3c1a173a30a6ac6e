// Uprobes on one copy of NCCL. Each communicator has a log in a map, which the collector reads. So a call costs no
// record in a ring, and a count is exact however far the collector lags. Only the calls that make a communicator are
// also probed where they end.
#include "nccl_records.h"
#include "traced.h"
#include "uprobes.h"

// From nccl.h.
enum { NCCL_IN_PROGRESS = 7, NCCL_SPLIT_NO_COLOR = -1, NCCL_ID_SIZE = 128 };
// An id begins with a random word. Under NCCL_COMM_ID it begins with this, and is the same for every communicator.
#define NCCL_FIXED_MAGIC 0x0280028002800280UL

#define HASH_MAP(name, Key, Value)              \
  struct {                                      \
    __uint(type, BPF_MAP_TYPE_HASH);            \
    __uint(max_entries, TG_NCCL_COMMUNICATORS); \
    __type(key, Key);                           \
    __type(value, Value);                       \
  } name SEC(".maps")

HASH_MAP(logs, struct tg_nccl_key, struct tg_nccl_log);
HASH_MAP(handles, struct tg_nccl_owner, struct tg_nccl_key);
HASH_MAP(makings, struct tg_nccl_owner, struct tg_nccl_making);   // by thread, until the call returns
HASH_MAP(awaited, struct tg_nccl_owner, struct tg_nccl_awaited);  // by process

struct tg_nccl_log blank_log;
struct tg_nccl_awaited blank_awaited;
__u64 lost_calls;

static __always_inline __u64 mix(__u64 digest, __u64 word) {
  digest = (digest ^ word) * 0x9e3779b97f4a7c15;
  return digest ^ digest >> 32;
}

// Whoever knows an id can join its communicator, so only a hash of it is kept.
static __always_inline __u64 digest_of_id(__u64 address) {
  __u64 words[NCCL_ID_SIZE / 8];
  if (bpf_probe_read_user(words, sizeof(words), (void*)address) || words[0] == NCCL_FIXED_MAGIC) return 0;
  __u64 digest = 0xcbf29ce484222325;
#pragma unroll
  for (int i = 0; i < NCCL_ID_SIZE / 8; i++) digest = mix(digest, words[i]);
  return digest;
}

static __always_inline struct tg_nccl_log* add_log(struct tg_nccl_key* key) {
  *key = (struct tg_nccl_key){current_pid(), current_tid(), bpf_ktime_get_ns()};
  bpf_map_update_elem(&logs, key, &blank_log, BPF_NOEXIST);
  struct tg_nccl_log* log = bpf_map_lookup_elem(&logs, key);
  if (!log) __sync_fetch_and_add(&lost_calls, 1);
  return log;
}

static __always_inline void give_handle(const struct tg_nccl_key* key, __u64 handle) {
  struct tg_nccl_owner owner = {key->pid, handle};
  struct tg_nccl_log* log = bpf_map_lookup_elem(&logs, key);
  if (!log) return;
  log->handle = handle;
  bpf_map_update_elem(&handles, &owner, key, BPF_ANY);
}

// For a handle that NCCL writes after its call has returned, as a split that does not block does, or whose return is
// not probed. It is looked for when an unknown handle is first used.
static __always_inline void await_handle(const struct tg_nccl_making* making) {
  struct tg_nccl_owner process = {making->log.pid, 0};
  bpf_map_update_elem(&awaited, &process, &blank_awaited, BPF_NOEXIST);
  struct tg_nccl_awaited* list = bpf_map_lookup_elem(&awaited, &process);
  if (!list) return;
#pragma unroll
  for (int i = 0; i < TG_NCCL_AWAITED; i++) {
    if (list->makings[i].output == making->output) list->makings[i].output = 0;
  }
  __u64 index = list->added++;
  OPAQUE(index);
  list->makings[index % TG_NCCL_AWAITED] = *making;
}

// Gives a log to a handle that has none: the one that awaits it, or else one that says nothing of where it came from.
__noinline int adopt_handle(__u64 handle) {
  const __u64 largest_stack = 16 << 20;
  struct tg_nccl_owner process = {current_pid(), 0};
  struct tg_nccl_awaited* list = bpf_map_lookup_elem(&awaited, &process);
  struct tg_nccl_key key = {};
#pragma unroll
  for (int i = 0; i < TG_NCCL_AWAITED; i++) {
    if (!list || key.pid) break;
    struct tg_nccl_making* making = &list->makings[i];
    if (!making->output || read_user_word(making->output) != handle) continue;
    // A variable on the stack may have ended, and its place may hold the handle of any other communicator by now.
    if (making->output - making->return_slot < largest_stack && list->added - list->found > 1) continue;
    key = making->log;
    making->output = 0;
    list->found++;
  }
  if (!key.pid) {
    struct tg_nccl_log* log = add_log(&key);
    if (!log) return 0;
    log->stage = TG_NCCL_MADE;
  }
  give_handle(&key, handle);
  return 0;
}

static __always_inline struct tg_nccl_key* key_of(__u64 handle) {
  struct tg_nccl_owner owner = {current_pid(), handle};
  struct tg_nccl_key* key = bpf_map_lookup_elem(&handles, &owner);
  if (key || !handle) return key;
  adopt_handle(handle);
  return bpf_map_lookup_elem(&handles, &owner);
}

// The place for a log's next call. It counts once `logged` has gone up.
static __always_inline struct tg_nccl_call* next_call(struct tg_nccl_log* log, __u32 row) {
  __u64 index = log->logged;
  OPAQUE(index);
  struct tg_nccl_call* call = &log->calls[index % TG_NCCL_LAST_CALLS];
  *call = (struct tg_nccl_call){.time = bpf_ktime_get_ns(), .tid = current_tid(), .row = row};
  return call;
}

static __always_inline void commit_call(struct tg_nccl_log* log) {
  tg_order_stores();
  log->logged++;
}

static __always_inline const struct tg_nccl_export* export_of(__u64 row) {
  if (row >= TG_NCCL_EXPORTS) return 0;
  // The verifier must see a bound on the register that is used, and takes one only from a mask.
  _Static_assert((TG_NCCL_EXPORTS & (TG_NCCL_EXPORTS - 1)) == 0, "the count of rows must be a power of two");
  OPAQUE(row);
  return &tg_nccl_exports[row % TG_NCCL_EXPORTS];
}

__noinline int note_call(__u64 row, __u64 registers, __u64 places, __u64 sp) {
  const struct tg_nccl_export* export = export_of(row);
  if (!export) return 0;
  struct tg_nccl_key* key = key_of(function_argument(registers, places, sp, export->communicator));
  struct tg_nccl_log* log = key ? bpf_map_lookup_elem(&logs, key) : 0;
  if (!log) return 0;
  struct tg_nccl_call* call = next_call(log, row);
  call->count = function_argument(registers, places, sp, export->count);
  call->type = function_argument(registers, places, sp, export->count + 1);
  call->stream = function_argument(registers, places, sp, export->communicator + 1);
  if (export->reduction) call->reduction = function_argument(registers, places, sp, export->reduction);
  if (export->peer) call->peer = function_argument(registers, places, sp, export->peer);
  __u64 peer = (__u32)call->peer;
  OPAQUE(peer);
  if (export->verb == TG_NCCL_COLLECTIVE) {
    call->number = ++log->collectives;
  } else if (peer < TG_NCCL_PEERS) {
    call->number = export->verb == TG_NCCL_SEND ? ++log->sent[peer] : ++log->received[peer];
  }
  commit_call(log);
  return 0;
}

__noinline int note_end(__u64 handle, __u64 stage) {
  struct tg_nccl_key* key = key_of(handle);
  struct tg_nccl_log* log = key ? bpf_map_lookup_elem(&logs, key) : 0;
  struct tg_nccl_owner owner = {current_pid(), handle};
  bpf_map_delete_elem(&handles, &owner);
  if (!log) return 0;
  log->ended = bpf_ktime_get_ns();
  log->stage = stage;
  return 0;
}

static __always_inline void begin_making(struct tg_nccl_making* making, struct tg_nccl_log* log, __u64 output, __u64 sp,
                                         bool end_is_probed) {
  making->output = output;
  making->return_slot = sp;
  struct tg_nccl_owner thread = {making->log.pid, making->log.tid};
  if (end_is_probed && bpf_map_update_elem(&makings, &thread, making, BPF_ANY) == 0) return;
  log->stage = TG_NCCL_MADE;
  await_handle(making);
}

// ncclCommInitRank(output, size, id, rank), whose id is a large struct, or
// ncclCommInitRankScalable(output, size, rank, count of ids, ids).
__noinline int note_init(__u64 verb, __u64 registers, __u64 places, __u64 sp, __u64 end_is_probed) {
  bool by_reference = verb == TG_NCCL_INIT && TG_STRUCTS_BY_REFERENCE;
  __u64 id = verb == TG_NCCL_INIT && !by_reference ? stack_argument_address(sp, TG_REGISTER_ARGUMENTS)
                                                   : function_argument(registers, places, sp, by_reference ? 2 : 4);
  struct tg_nccl_making making = {};
  struct tg_nccl_log* log = add_log(&making.log);
  if (!log) return 0;
  log->id = digest_of_id(id);
  log->rank = function_argument(registers, places, sp, by_reference ? 3 : 2);
  log->size = function_argument(registers, places, sp, 1);
  begin_making(&making, log, function_argument(registers, places, sp, 0), sp, end_is_probed);
  return 0;
}

// ncclCommSplit(parent, color, key, output). Every rank of the parent calls it, so all number their splits alike.
__noinline int note_split(__u64 row, __u64 registers, __u64 places, __u64 sp, __u64 end_is_probed) {
  struct tg_nccl_key* parent_key = key_of(function_argument(registers, places, sp, 0));
  if (!parent_key) return 0;
  struct tg_nccl_log* parent = bpf_map_lookup_elem(&logs, parent_key);
  if (!parent) return 0;
  next_call(parent, row)->number = ++parent->splits;
  commit_call(parent);
  __s32 color = function_argument(registers, places, sp, 1);
  struct tg_nccl_making making = {};
  struct tg_nccl_log* log = color != NCCL_SPLIT_NO_COLOR ? add_log(&making.log) : 0;
  if (!log) return 0;
  log->split = parent->splits;
  log->color = color;
  log->key = function_argument(registers, places, sp, 2);
  log->parent = parent_key->began;
  if (parent->id) log->id = mix(mix(parent->id, parent->splits), (__u32)color);
  begin_making(&making, log, function_argument(registers, places, sp, 3), sp, end_is_probed);
  return 0;
}

__noinline int note_made(__u64 return_slot, __u64 returned) {
  struct tg_nccl_owner thread = {current_pid(), current_tid()};
  struct tg_nccl_making* open = bpf_map_lookup_elem(&makings, &thread);
  if (!open || open->return_slot != return_slot) return 0;
  struct tg_nccl_making making = *open;
  bpf_map_delete_elem(&makings, &thread);
  struct tg_nccl_log* log = bpf_map_lookup_elem(&logs, &making.log);
  if (!log) return 0;
  int result = returned;
  if (result != 0 && result != NCCL_IN_PROGRESS) {
    log->error = result;
    log->ended = bpf_ktime_get_ns();
    log->stage = TG_NCCL_FAILED;
    return 0;
  }
  __u64 handle = read_user_word(making.output);
  if (handle) {
    give_handle(&making.log, handle);
  } else {
    await_handle(&making);
  }
  log->stage = TG_NCCL_MADE;
  return 0;
}

static __always_inline void enter(const struct tg_probe_site* site, struct tg_registers* ctx) {
  const struct tg_nccl_export* export = export_of(site->row);
  if (!export) return;
  __u64 verb = export->verb, registers = as_number(ctx), places = site->places, sp = return_slot_at_entry(site, ctx);
  if (verb <= TG_NCCL_RECEIVE) {
    note_call(site->row, registers, places, sp);
  } else if (verb <= TG_NCCL_ABORT) {
    note_end(function_argument(registers, places, sp, 0), verb == TG_NCCL_ABORT ? TG_NCCL_ABORTED : TG_NCCL_DESTROYED);
  } else if (verb == TG_NCCL_SPLIT) {
    note_split(site->row, registers, places, sp, site->has_ways_out);
  } else {
    note_init(verb, registers, places, sp, site->has_ways_out);
  }
}

SEC("uprobe")
int nccl_site_reached(struct tg_registers* ctx) {
  const struct tg_probe_site* site = find_process(current_pid()) ? probed_site(ctx) : NULL;
  if (!site) return 0;
  if (site->enters) enter(site, ctx);
  const struct tg_way_out* way = way_out(site, ctx);
  if (way) note_made(value_of(&way->return_slot, as_number(ctx)), value_of(&way->result, as_number(ctx)));
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
