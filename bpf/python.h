// A thread's Python stack, read from the interpreter's own structures. The collector says where those are.
#pragma once

#include "rings.h"

// By pid. A process with no entry pays one failed look-up at a fork or a crash.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 8192);
  __type(key, __u32);
  __type(value, struct tg_interpreter);
} interpreters SEC(".maps");

// The addresses in these count from the start of the program's code.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 256);
  __type(key, struct tg_program_shape);
  __type(value, struct tg_interpreter);
} python_programs SEC(".maps");

enum {
  // These have not moved in any version. A free-threaded build adds its header_growth.
  PY_TYPE = 8,
  PY_SIZE = 16,
  PY_FIRST_SHIM_OWNER = 3,

  // Loops are nested in blocks, because the verifier walks every turn of a loop but each function only once.
  PY_THREAD_BLOCK = 32,
  PY_THREAD_BLOCKS = 64,
  PY_FRAME_BLOCK = 16,
  PY_FRAME_BLOCKS = TG_PYTHON_DEPTH / PY_FRAME_BLOCK,

  // No object lies at these addresses.
  PY_BROKEN = 1,
  PY_NO_ROOM = 2,

  PY_LONGEST_TEXT = 4096,
  PY_LONGEST_TABLE = 128 << 10,
};

static __always_inline struct tg_interpreter* interpreter_of(__u32 pid) {
  return bpf_map_lookup_elem(&interpreters, &pid);
}

static __always_inline void forget_interpreter(__u32 pid) {
  if (interpreter_of(pid)) bpf_map_delete_elem(&interpreters, &pid);
}

// A script can end before the collector has heard of its start. So a program that has been seen to hold an interpreter
// is known again at its exec.
static __always_inline void recognize_interpreter(__u32 pid) {
  struct mm_struct* mm = BPF_CORE_READ(current_task(), mm);
  __u64 start = BPF_CORE_READ(mm, start_code);
  struct tg_program_shape shape = {BPF_CORE_READ(mm, end_code) - start, BPF_CORE_READ(mm, end_data) - start};
  struct tg_interpreter* python = bpf_map_lookup_elem(&python_programs, &shape);
  if (!python || bpf_map_update_elem(&interpreters, &pid, python, BPF_ANY) || !(python = interpreter_of(pid))) return;
  python->runtime += start;
  python->code_type += start;
}

static __always_inline void inherit_interpreter(__u32 parent, __u32 child) {
  struct tg_interpreter* python = interpreter_of(parent);
  if (python && bpf_map_update_elem(&interpreters, &child, python, BPF_ANY)) count_loss_of(TG_LOST_MAP_ENTRIES, child);
}

// Returns the state of that thread, or where to go on looking.
__noinline long search_thread_states(__u64 state, __u64 thread, __u32 id_offset, __u32 next_offset) {
  for (int i = 0; i < PY_THREAD_BLOCK && state && read_user_word(state + id_offset) != thread; i++) {
    state = read_user_word(state + next_offset);
  }
  return state;
}

__noinline long find_thread_state(__u64 state, __u64 thread, __u32 id_offset, __u32 next_offset) {
  for (int i = 0; i < PY_THREAD_BLOCKS && state; i++) {
    if (read_user_word(state + id_offset) == thread) return state;
    state = search_thread_states(state, thread, id_offset, next_offset);
  }
  return 0;
}

// What does not fit goes in TG_PAGE records, which write_python_frame adds.
static __always_inline void read_inline(struct tg_python_bytes* out, void* buffer, __u64 room) {
  __u64 size = out->size;
  OPAQUE(size);
  if (size <= room && bpf_probe_read_user(buffer, size, (void*)out->address)) out->width = 0;
}

static __always_inline void locate_text(struct tg_python_bytes* out, __u64 text, const struct tg_python_layout* layout,
                                        __u64 longest) {
  __u32 state = read_user_word(text + layout->text_state) >> (layout->width_bit & 31);
  bool compact = state >> 3 & 1;
  bool ascii = state >> 4 & 1;
  __u64 length = read_user_word(text + layout->header_growth + PY_SIZE);
  out->width = compact && length <= longest ? state & 7 : 0;
  out->address = text + (ascii ? layout->ascii_data : layout->wide_data);
  out->size = out->width * length;
}

// An instance of a subclass of str points to its characters, from where a plain one would have them.
static __always_inline void locate_text_of_subclass(struct tg_python_bytes* out, __u64 text,
                                                    const struct tg_python_layout* layout, __u64 longest) {
  __u32 state = read_user_word(text + layout->text_state) >> (layout->width_bit & 31);
  __u64 length = read_user_word(text + layout->header_growth + PY_SIZE);
  out->width = length <= longest ? state & 7 : 0;
  out->address = read_user_word(text + layout->wide_data);
  out->size = out->width * length;
}

// `out` already has its instruction.
static __always_inline void read_python_code(struct tg_python_frame* out, __u64 code,
                                             const struct tg_python_layout* layout) {
  out->first_line = read_user_word(code + layout->first_line);
  locate_text(&out->name, read_user_word(code + layout->name), layout, PY_LONGEST_TEXT);
  read_inline(&out->name, out->name_bytes, sizeof(out->name_bytes));
  locate_text(&out->file, read_user_word(code + layout->filename), layout, PY_LONGEST_TEXT);
  read_inline(&out->file, out->file_bytes, sizeof(out->file_bytes));

  // The table is read from its start, and takes at most some six bytes for each byte of code.
  __u64 table = read_user_word(code + layout->line_table);
  __u64 size = read_user_word(table + layout->header_growth + PY_SIZE);
  __u64 needed = (out->instruction > 0 ? out->instruction : 0) * 6UL + 64;
  if (needed > PY_LONGEST_TABLE) needed = PY_LONGEST_TABLE;
  out->whole_table = table && size <= needed;
  out->table = (struct tg_python_bytes){table + layout->bytes_data, size < needed ? size : needed, 1};
  read_inline(&out->table, out->table_bytes, sizeof(out->table_bytes));
}

#define COPY_OVERFLOW(field)                                                                        \
  if (record->field.size > sizeof(record->field##_bytes)) {                                         \
    copy_pages(lane, ids, time, record->field.address, record->field.address + record->field.size); \
  }

// Returns the frame before this one: 0 at the end, or PY_BROKEN or PY_NO_ROOM.
__noinline long write_python_frame(__u64 lane, __u64 ids, __u64 time, __u64 frame) {
  struct tg_interpreter* python = interpreter_of(ids >> 32);
  if (!python) return PY_BROKEN;
  const struct tg_python_layout* layout = &python->layout;
  __u64 previous;
  if (bpf_probe_read_user(&previous, sizeof(previous), (void*)(frame + layout->previous_frame))) return PY_BROKEN;
  struct tg_python_frame* record = reserve_in_depth(ids >> 32, lane, sizeof(*record));
  if (!record) return PY_NO_ROOM;
  record->header = (struct tg_header){.time = time, .kind = TG_PYTHON_FRAME, .pid = ids >> 32, .tid = ids};
  record->address = frame;
  __u8 entry = layout->entry ? read_user_word(frame + layout->entry) : 1;
  record->is_shim = layout->minor >= 12 && entry >= PY_FIRST_SHIM_OWNER;
  record->is_entry = layout->minor < 12 && entry;
  __u64 code = read_user_word(frame + layout->code) & ~7UL;  // 3.14 tags the pointer
  record->has_code = !record->is_shim && read_user_word(code + layout->header_growth + PY_TYPE) == python->code_type;
  if (record->has_code) {
    __u64 instruction = read_user_word(frame + layout->instruction);
    if (layout->bytecode_copies) {
      __u64 copy = (__u32)read_user_word(frame + layout->bytecode_copy);
      instruction -= read_user_word(read_user_word(code + layout->bytecode_copies) + 8 + 8 * copy);
    } else if (layout->minor >= 11) {
      instruction -= code + layout->bytecode;
    }
    record->instruction = layout->minor == 10 ? (int)instruction * 2 : (int)instruction;
    read_python_code(record, code, layout);
    COPY_OVERFLOW(name)
    COPY_OVERFLOW(file)
    COPY_OVERFLOW(table)
  }
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return previous == PY_NO_ROOM ? PY_BROKEN : previous;
}

__noinline long write_python_frames(__u64 lane, __u64 ids, __u64 time, __u64 frame) {
  for (int i = 0; i < PY_FRAME_BLOCK && frame > PY_NO_ROOM; i++) frame = write_python_frame(lane, ids, time, frame);
  return frame;
}

// For the stack with these ids and this time. `thread` is the pthread_t of a thread of the current process.
__noinline int write_python_stack(__u64 lane, __u64 ids, __u64 time, __u64 thread, __u32 depth) {
  struct tg_interpreter* python = interpreter_of(ids >> 32);
  if (!python) return 0;
  const struct tg_python_layout* layout = &python->layout;
  struct tg_python_state* record = reserve_in_depth(ids >> 32, lane, sizeof(*record));
  if (!record) return 0;
  record->header = (struct tg_header){.time = time, .kind = TG_PYTHON_STATE, .pid = ids >> 32, .tid = ids};
  record->gil = record->c_frame = record->gil_size = record->holds_gil = record->collecting = 0;
  record->minor = layout->minor;
  record->previous_c_frame = layout->previous_c_frame;
  record->finalizing = read_user_word(python->runtime + layout->finalizing) != 0;

  __u64 state = 0;
  __u64 interpreter = read_user_word(python->runtime + layout->main_interpreter);
  if (interpreter) {
    record->gil = layout->minor >= 12 ? read_user_word(interpreter + layout->gil) : python->runtime + layout->gil;
    record->gil_size = layout->gil_size;
    record->collecting = (int)read_user_word(interpreter + layout->collecting) != 0;
    state = read_user_word(record->gil + layout->gil_holder);
    record->holds_gil = (int)read_user_word(record->gil + layout->gil_locked) > 0 &&
                        read_user_word(state + layout->thread_id) == thread;
    if (!record->holds_gil) {
      state = find_thread_state(read_user_word(interpreter + layout->first_thread), thread, layout->thread_id,
                                layout->next_thread);
    }
  }
  __u64 frame = 0;
  if (state) {
    if (layout->c_frame) record->c_frame = read_user_word(state + layout->c_frame);
    frame =
        read_user_word((layout->minor == 11 || layout->minor == 12 ? record->c_frame : state) + layout->current_frame);
  }
  for (int i = 0; i < PY_FRAME_BLOCKS && i * PY_FRAME_BLOCK < depth && frame > PY_NO_ROOM; i++) {
    // As with native stacks, the last of the ring is for crashed threads.
    bool crowded = lane == FAILURE && failure_room() < settings.failure_ring_size / 16;
    frame = crowded ? PY_NO_ROOM : write_python_frames(lane, ids, time, frame);
  }
  record->end = frame == 0            ? TG_PYTHON_WHOLE
                : frame == PY_BROKEN  ? TG_PYTHON_BROKEN
                : frame == PY_NO_ROOM ? TG_PYTHON_NO_ROOM
                                      : TG_PYTHON_TOO_DEEP;
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 0;
}
