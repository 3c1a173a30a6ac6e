// Python's exceptions, exit calls and late ranks, seen through uprobes on a few rarely called functions of the
// interpreter. Raising and catching an exception passes none of them.
#pragma once

#include "endings.h"
#include "routine_failures.h"
#include "uprobes.h"

enum {
  // These have not moved in any version with the GIL.
  PY_TYPE_NAME = 24,
  PY_TYPE_SIZE = 32,
  PY_TYPE_FLAGS = 168,
  PY_LIST_ITEMS = 24,
  PY_FIRST_DIGIT = 24,
  PY_NEXT_TRACEBACK = 16,
  PY_TRACEBACK_FRAME = 24,
  PY_TRACEBACK_INSTRUCTION = 32,

  // Bits of a type's flags.
  PY_IS_INTEGER = 24,
  PY_IS_LIST = 25,
  PY_IS_TUPLE = 26,
  PY_IS_TEXT = 28,
  PY_IS_EXCEPTION = 30,

  CHAIN_LENGTH = 4,
  HANDLER_DEPTH = 16,
  EXIT_PYTHON_DEPTH = 64,
  // A traceback runs from the handler down to the raise. Of a long one, both ends are kept.
  OUTER_ENTRIES = 16,
  INNER_ENTRIES = 48,
  ENTRY_BLOCK = 64,
  LOST_ENTRY = 1,  // in place of an address
  TRACEBACK_IS_CUT = 1 << 16,
  // A long text usually quotes a traceback, whose end matters most.
  TEXT_START = 2 << 10,
  TEXT_END = 6 << 10,
};

#define PRINT_EXC 0x78655f746e697270ULL    // "print_ex"
#define SYSTEM_EXIT 0x78456d6574737953ULL  // "SystemEx"
#define NONE_TYPE 0x65707954656e6f4eULL    // "NoneType"
#define RANK_VARIABLE 0x4b4e4152ULL        // "RANK"

static __always_inline bool is_python_kind(__u64 object, int bit) {
  return read_user_word(read_user_word(object + PY_TYPE) + PY_TYPE_FLAGS) >> bit & 1;
}

// Only its lowest 30 bits, which is enough for a status, an errno or a pid.
static __always_inline int small_integer(__u64 object, __u32 minor) {
  __s64 size = read_user_word(object + PY_SIZE);
  int digit = read_user_word(object + PY_FIRST_DIGIT);
  if (minor >= 12) return (size & 3) == 1 ? 0 : size & 2 ? -digit : digit;
  return size == 0 ? 0 : size < 0 ? -digit : digit;
}

static __always_inline bool is_none(__u64 object) {
  return read_user_word(read_user_word(read_user_word(object + PY_TYPE) + PY_TYPE_NAME)) == NONE_TYPE;
}

static __always_inline bool is_success(__u64 status, __u32 minor) {
  if (is_python_kind(status, PY_IS_INTEGER)) return small_integer(status, minor) == 0;
  return is_none(status);
}

// Returns the entry after this one, 0 at the end, or LOST_ENTRY.
__noinline long write_traceback_entry(__u64 lane, __u64 ids, __u64 time, __u64 entry) {
  struct tg_interpreter* python = interpreter_of(ids >> 32);
  struct tg_python_frame* record = python ? reserve(lane, sizeof(*record)) : NULL;
  if (!record) return LOST_ENTRY;
  const struct tg_python_layout* layout = &python->layout;
  record->header = (struct tg_header){.time = time, .kind = TG_TRACEBACK_ENTRY, .pid = ids >> 32, .tid = ids};
  record->address = entry;
  record->is_shim = record->is_entry = 0;
  __u64 frame = read_user_word(entry + PY_TRACEBACK_FRAME);
  if (layout->frame_data) frame = read_user_word(frame + layout->frame_data);
  __u64 code = read_user_word(frame + layout->code) & ~7UL;
  record->has_code = read_user_word(code + PY_TYPE) == python->code_type;
  if (record->has_code) {
    record->instruction = read_user_word(entry + PY_TRACEBACK_INSTRUCTION);
    read_python_code(record, code, layout);
    COPY_OVERFLOW(name)
    COPY_OVERFLOW(file)
    COPY_OVERFLOW(table)
  }
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return read_user_word(entry + PY_NEXT_TRACEBACK);
}

// Goes up to ENTRY_BLOCK entries on, and returns where it stopped, or 0 at the end.
__noinline long skip_entries(__u64 entry, __u64 count) {
  for (int i = 0; i < ENTRY_BLOCK && i < count && entry; i++) entry = read_user_word(entry + PY_NEXT_TRACEBACK);
  return entry;
}

// The same for ENTRY_BLOCK blocks.
__noinline long skip_blocks(__u64 entry) {
  for (int i = 0; i < ENTRY_BLOCK && entry; i++) entry = skip_entries(entry, ENTRY_BLOCK);
  return entry;
}

// An entry that has fewer than ENTRY_BLOCK blocks after the INNER_ENTRIES that follow it, if there is one among the
// first million.
__noinline long approach_end(__u64 entry) {
  __u64 ahead = skip_entries(entry, INNER_ENTRIES);
  for (int i = 0; i < 256 && (ahead = skip_blocks(ahead)); i++) entry = skip_blocks(entry);
  return entry;
}

// The first of the last INNER_ENTRIES entries, give or take a block of them.
__noinline long find_inner_entries(__u64 entry) {
  entry = approach_end(entry);
  __u64 ahead = skip_entries(entry, INNER_ENTRIES);
  for (int i = 0; i < ENTRY_BLOCK * ENTRY_BLOCK / PY_FRAME_BLOCK && ahead; i++) {
    entry = skip_entries(entry, PY_FRAME_BLOCK);
    ahead = skip_entries(ahead, PY_FRAME_BLOCK);
  }
  return entry;
}

// Returns how many entries came before a gap, or 0 if there was none; plus TRACEBACK_IS_CUT if the last is missing.
__noinline int write_traceback(__u64 lane, __u64 ids, __u64 time, __u64 entry) {
  bool has_gap = false;
  for (int i = 0; i < OUTER_ENTRIES + INNER_ENTRIES && entry > LOST_ENTRY; i++) {
    if (i == OUTER_ENTRIES) {
      __u64 inner = find_inner_entries(entry);
      has_gap = inner != entry;
      entry = inner;
    }
    entry = write_traceback_entry(lane, ids, time, entry);
  }
  return (has_gap ? OUTER_ENTRIES : 0) | (entry ? TRACEBACK_IS_CUT : 0);
}

// One argument of the exception whose record comes next.
__noinline int write_argument(__u64 lane, __u64 ids, __u64 time, __u64 object, __u64 is_path) {
  struct tg_interpreter* python = interpreter_of(ids >> 32);
  struct tg_python_value* record = python && settings.last_words ? reserve(lane, sizeof(*record)) : NULL;
  if (!record) return 0;
  record->header = (struct tg_header){.time = time, .kind = TG_EXCEPTION_ARGUMENT, .pid = ids >> 32, .tid = ids};
  record->is_path = is_path;
  record->is_integer = is_python_kind(object, PY_IS_INTEGER);
  record->integer = small_integer(object, python->layout.minor);
  record->start = record->end = (struct tg_python_bytes){};
  bpf_probe_read_user_str(record->type, sizeof(record->type),
                          (void*)read_user_word(read_user_word(object + PY_TYPE) + PY_TYPE_NAME));
  if (is_python_kind(object, PY_IS_TEXT)) {
    locate_text(&record->start, object, &python->layout, 1 << 28);
    if (!record->start.width) locate_text_of_subclass(&record->start, object, &python->layout, 1 << 28);
    if (record->start.size > TEXT_START + TEXT_END) {
      record->end = record->start;
      record->end.address += record->start.size - TEXT_END;
      record->end.size = TEXT_END;
      record->start.size = TEXT_START;
      copy_pages(lane, ids, time, record->end.address, record->end.address + TEXT_END);
    }
    copy_pages(lane, ids, time, record->start.address, record->start.address + record->start.size);
  }
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 0;
}

// __str__ cannot be called, so this takes what it is usually made from. Up to 3.11, an exception that C code raised and
// that nothing has caught is no object yet, and `value` is its arguments.
__noinline int write_arguments(__u64 lane, __u64 ids, __u64 time, __u64 value) {
  struct tg_interpreter* python = interpreter_of(ids >> 32);
  if (!python || !value) return 0;
  const struct tg_python_layout* layout = &python->layout;
  bool is_object = is_python_kind(value, PY_IS_EXCEPTION);
  __u64 arguments = is_object ? read_user_word(value + layout->exception_arguments) : value;
  if (!is_python_kind(arguments, PY_IS_TUPLE)) return write_argument(lane, ids, time, arguments, false);
  __u64 count = read_user_word(arguments + PY_SIZE);
  for (int i = 0; i < 3 && i < count; i++)
    write_argument(lane, ids, time, read_user_word(arguments + layout->tuple_items + i * 8), false);
  // An OSError has an errno and a message for arguments, and keeps the file's name apart.
  if (!is_object || count != 2 || !is_python_kind(read_user_word(arguments + layout->tuple_items), PY_IS_INTEGER) ||
      read_user_word(read_user_word(value + PY_TYPE) + PY_TYPE_SIZE) < layout->error_path + 8)
    return 0;
  __u64 path = read_user_word(value + layout->error_path);
  return is_python_kind(path, PY_IS_TEXT) ? write_argument(lane, ids, time, path, true) : 0;
}

// The exception that led to this one, with a tg_exception_link in its lowest bits; or 0.
__noinline long earlier_exception(__u64 value, __u32 pid) {
  struct tg_interpreter* python = interpreter_of(pid);
  if (!python || !is_python_kind(value, PY_IS_EXCEPTION)) return 0;
  const struct tg_python_layout* layout = &python->layout;
  __u64 earlier = read_user_word(value + layout->exception_cause);
  if (is_python_kind(earlier, PY_IS_EXCEPTION)) return earlier | TG_LINK_CAUSE;
  // The second argument of an ExceptionGroup is the list of its members.
  __u64 arguments = read_user_word(value + layout->exception_arguments);
  __u64 members = read_user_word(arguments + layout->tuple_items + 8);
  if (read_user_word(arguments + PY_SIZE) == 2 && is_python_kind(members, PY_IS_LIST) &&
      read_user_word(members + PY_SIZE)) {
    earlier = read_user_word(read_user_word(members + PY_LIST_ITEMS));
    if (is_python_kind(earlier, PY_IS_EXCEPTION)) return earlier | TG_LINK_MEMBER;
  }
  earlier = read_user_word(value + layout->exception_context);
  bool suppressed = read_user_word(value + layout->exception_suppresses) & 0xff;
  return !suppressed && is_python_kind(earlier, PY_IS_EXCEPTION) ? earlier | TG_LINK_CONTEXT : 0;
}

// `state` is 0, or else the thread state that holds the type and the traceback apart from the value.
__noinline int write_one_exception(__u64 lane, __u64 ids, __u64 time, __u64 linked, __u64 state) {
  struct tg_interpreter* python = interpreter_of(ids >> 32);
  if (!python) return 0;
  __u64 value = linked & ~7UL;
  __u64 type = read_user_word(state ? state + python->layout.raised_type : value + PY_TYPE);
  __u64 entry =
      read_user_word(state ? state + python->layout.raised_traceback : value + python->layout.exception_traceback);
  // Up to 3.11, a traceback that has been cleared is None.
  if (is_none(entry)) entry = 0;
  write_arguments(lane, ids, time, value);
  int gap = write_traceback(lane, ids, time, entry);
  struct tg_exception* record = reserve(lane, sizeof(*record));
  if (!record) return 0;
  record->header = (struct tg_header){.time = time, .kind = TG_EXCEPTION, .pid = ids >> 32, .tid = ids};
  record->link = linked & 7;
  record->gap_after = gap & ~TRACEBACK_IS_CUT;
  record->is_whole = !(gap & TRACEBACK_IS_CUT);
  bpf_probe_read_user_str(record->type, sizeof(record->type), (void*)read_user_word(type + PY_TYPE_NAME));
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 0;
}

// The exception of the innermost `except` or `finally` block that the thread is in, or 0.
__noinline long handled_exception(__u64 state, __u32 pid) {
  struct tg_interpreter* python = interpreter_of(pid);
  if (!python) return 0;
  // Each generator and coroutine that is running has an item of its own.
  __u64 item = read_user_word(state + python->layout.handled);
  for (int i = 0; i < HANDLER_DEPTH && item; i++) {
    __u64 value = read_user_word(item + python->layout.handled_value);
    if (is_python_kind(value, PY_IS_EXCEPTION)) return value;
    item = read_user_word(item + python->layout.previous_handled);
  }
  return 0;
}

// Every probed function runs with the GIL held, so the current thread's state is the GIL's holder.
static __always_inline __u64 running_thread_state(const struct tg_interpreter* python) {
  const struct tg_python_layout* layout = &python->layout;
  __u64 interpreter = read_user_word(python->runtime + layout->main_interpreter);
  __u64 gil = layout->minor >= 12 ? read_user_word(interpreter + layout->gil) : python->runtime + layout->gil;
  __u64 state = read_user_word(gil + layout->gil_holder);
  return read_user_word(state + layout->thread_id) == thread_pointer(current_task()) ? state : 0;
}

// multiprocessing reports the exception that ends a child through traceback.print_exc.
static __always_inline bool is_in_print_exc(const struct tg_python_layout* layout, __u64 state) {
  if (layout->minor == 11 || layout->minor == 12) state = read_user_word(state + layout->c_frame);
  __u64 code = read_user_word(read_user_word(state + layout->current_frame) + layout->code) & ~7UL;
  return read_user_word(read_user_word(code + layout->name) + layout->ascii_data) == PRINT_EXC;
}

// Whether the thread is raising SystemExit with no status or with 0, as most scripts do at their end.
static __always_inline bool is_clean_exit(const struct tg_python_layout* layout, __u64 state, __u64 value) {
  __u64 type = read_user_word(layout->raised_type ? state + layout->raised_type : value + PY_TYPE);
  if (read_user_word(read_user_word(type + PY_TYPE_NAME)) != SYSTEM_EXIT) return false;
  if (is_python_kind(value, PY_IS_EXCEPTION)) {
    __u64 arguments = read_user_word(value + layout->exception_arguments);
    value = read_user_word(arguments + PY_SIZE) ? read_user_word(arguments + layout->tuple_items) : 0;
  }
  return !value || is_success(value, layout->minor);
}

// `arguments` are those of os.putenv, which os.environ calls with bytes.
static __always_inline int note_rank(const struct tg_python_layout* layout, __u64 arguments) {
  if (read_user_word(read_user_word(arguments) + layout->bytes_data) << 24 != RANK_VARIABLE << 24) return 0;
  struct tg_rank_set* record = reserve(LIFECYCLE, sizeof(*record));
  if (!record) return 0;
  record->header = header_now(TG_RANK_SET, current_pid(), current_tid());
  bpf_probe_read_user_str(record->value, sizeof(record->value),
                          (void*)(read_user_word(arguments + 8) + layout->bytes_data));
  submit(LIFECYCLE, record);
  return 0;
}

// Writes what the current thread is raising or handling, and then the record that says why.
__noinline int write_occasion(__u64 lane, __u64 occasion, __u64 linked, __u64 state) {
  write_routine_failures();
  __u64 time = bpf_ktime_get_ns();
  __u64 ids = (__u64)current_pid() << 32 | current_tid();
  for (int i = 0; i < CHAIN_LENGTH && (linked || state); i++, state = 0) {
    write_one_exception(lane, ids, time, linked, state);
    linked = earlier_exception(linked & ~7UL, ids >> 32);
  }
  if (lane == FAILURE) write_python_stack(lane, ids, time, thread_pointer(current_task()), EXIT_PYTHON_DEPTH);
  struct tg_interpreter* python = interpreter_of(ids >> 32);
  struct tg_occasion* record = python ? reserve(lane, sizeof(*record)) : NULL;
  if (!record) return 0;
  record->header = (struct tg_header){.time = time, .kind = TG_OCCASION, .pid = ids >> 32, .tid = ids};
  record->occasion = occasion;
  record->minor = python->layout.minor;
  submit(lane, record);
  return 0;
}

// One program serves every site, because each program is verified apart, which takes time at every start.
SEC("uprobe")
int python_site_reached(struct tg_registers* ctx) {
  __u32 pid = current_pid();
  struct tg_process* process = find_process(pid);
  struct tg_interpreter* python = interpreter_of(pid);
  const struct tg_probe_site* probed = process && python ? probed_site(ctx) : NULL;
  if (!probed) return 0;
  const struct tg_python_layout* layout = &python->layout;
  __u32 site = probed->row;
  // A built-in function gets its module or its object, and then its arguments and their count.
  __u64 self = function_argument(as_number(ctx), probed->places, 0, 0);
  __u64 arguments = function_argument(as_number(ctx), probed->places, 0, 1);
  __u64 count = function_argument(as_number(ctx), probed->places, 0, 2);
  if (site == TG_SITE_PUTENV) return note_rank(layout, arguments);
  __u64 state = running_thread_state(python);
  if (!state) return 0;

  __u64 now = bpf_ktime_get_ns();
  enum tg_occasion_kind occasion = TG_HANDLED;
  bool may_end_process = true;
  __u64 value = 0;
  if (site <= TG_SITE_LAST_UNCAUGHT) {
    // These functions call one another.
    value = read_user_word(state + layout->raised);
    __u64 identity = value ^ (layout->raised_type ? read_user_word(state + layout->raised_traceback) : 0);
    if (!identity || (identity == process->last_uncaught && now - process->last_uncaught_at < SECONDS)) return 0;
    process->last_uncaught = identity;
    process->last_uncaught_at = now;
    if (is_clean_exit(layout, state, value)) return 0;
    occasion = TG_UNCAUGHT;
  } else if (site == TG_SITE_EXIT || site == TG_SITE_EXIT_AT_ONCE) {
    if (site == TG_SITE_EXIT && count == 0) return 0;
    if (is_success(read_user_word(arguments), layout->minor)) return 0;
    value = handled_exception(state, pid);
    occasion = TG_EXIT_CALL;
  } else if (site >= TG_SITE_FIRST_PICKLE) {
    value = self;
    occasion = TG_PICKLED;
    may_end_process = false;
  } else {
    value = handled_exception(state, pid);
    if (!value) return 0;
    may_end_process = is_in_print_exc(layout, state);
  }
  // A job that logs exceptions by the thousand must still have credit for the one that ends it.
  if (may_end_process ? !within_rate(&process->ending_credit, now, 20 * MILLISECONDS, 256)
                      : !within_rate(&process->handled_credit, now, 250 * MILLISECONDS, 16))
    return 0;
  write_occasion(may_end_process ? FAILURE : ROUTINE, occasion, value,
                 occasion == TG_UNCAUGHT && layout->raised_type ? state : 0);
  // By the time of the exit, the interpreter has closed its files and freed its memory.
  if (may_end_process) describe_limits(process);
  return 0;
}
