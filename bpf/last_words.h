// What a thread had to say as it aborted. No hook sees the job's writes, because any hook on them would slow every
// process on the host. The words are read from the thread's own memory instead, as it takes the signal and before a
// handler can overwrite them. None of this needs a symbol, so it also serves a program that dies as soon as it starts.
#pragma once

#include "faults.h"

enum {
  SI_TKILL = -6,

  // printf keeps its buffer of 8 KiB in stack that has been left by the time of the abort.
  TEXT_BELOW_SP = 16 << 10,
  TEXT_ABOVE_SP = 8 << 10,
  POINTERS_BELOW_SP = 1 << 10,
  // The dynamic linker saves the arguments of a function's first call beyond its copy of the vector registers, which
  // takes 2.5 KiB on a CPU with AVX-512.
  POINTERS_FAR_BELOW_SP = 3 << 10,
  POINTERS_ABOVE_SP = 2 << 10,
  WORD_BLOCK = 16,
  MOST_POINTED_TEXTS = 48,

  LINK_MAP_DYNAMIC = 16,
  LIBC_DATA_SIZE = 32 << 10,

  // glibc's table of a thread's blocks of thread-local storage.
  TLS_SLOT_SIZE = 16,
  TLS_MODULES = 128,

  // The Itanium C++ ABI. These are offsets from an exception's unwind header, which starts with its class.
  EXCEPTION_TYPE = -80,
  EXCEPTION_OBJECT = 32,
  EXCEPTION_FIELDS = 32,
};

// "GNUCC++" and "CLNGC++". The last byte is 1 in the stand-in that std::rethrow_exception throws.
#define GNU_EXCEPTION 0x474e5543432b2bULL
#define LLVM_EXCEPTION 0x434c4e47432b2bULL

static __always_inline bool may_be_pointer(__u64 word) { return word >= 0x10000 && word <= settings.address_mask; }

// Whether each byte is ASCII and no control character, but for the first, which may be a line break.
static __always_inline bool is_printable(__u64 word) {
  const __u64 ones = 0x0101010101010101;
  if ((word & 0xff) == '\n') word |= 0x20;
  return ((word | (word - 0x20 * ones)) & 0x80 * ones) == 0;
}

// Returns 1 if it wrote a record.
__noinline int write_text(__u64 time, __u64 role, __u64 address, __u64 slot) {
  struct tg_text* record = reserve(FAILURE, sizeof(*record));
  if (!record) return 0;
  record->header = (struct tg_header){.time = time, .kind = TG_TEXT, .pid = current_pid(), .tid = current_tid()};
  record->role = role;
  record->slot = slot;
  record->address = address;
  record->bytes[0] = 0;
  if (role != TG_UNREAD_TEXT && bpf_probe_read_user_str(record->bytes, sizeof(record->bytes), (void*)address) <= 1) {
    bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
    return 0;
  }
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 1;
}

// glibc leaves its message in pages of their own, after their size, and points to them from __abort_msg.
__noinline int write_if_abort_message(__u64 time, __u64 pointer) {
  if (!may_be_pointer(pointer) || pointer != page_of(pointer)) return 0;
  __u32 size = read_user_word(pointer);
  if (size == 0 || size > 16 * TG_PAGE_SIZE || size % TG_PAGE_SIZE || !is_printable(read_user_word(pointer + 4)))
    return 0;
  return write_text(time, TG_ABORT_MESSAGE, pointer + 4, 0);
}

__noinline int search_for_abort_message(__u64 time, __u64 address) {
  __u64 words[WORD_BLOCK];
  if (bpf_probe_read_user(words, sizeof(words), (void*)address)) return 0;
  for (int i = 0; i < WORD_BLOCK; i++) write_if_abort_message(time, words[i]);
  return 0;
}

// The program's own, or 0 if it is static.
__noinline long find_dynamic_section(__u64 headers, __u64 count) {
  if ((__u32)read_user_word(headers) != PT_PHDR) return 0;
  __u64 bias = headers - read_user_word(headers + PHDR_VADDR);
  for (int i = 0; i < 16 && i < count && (__u32)read_user_word(headers) != PT_DYNAMIC; i++) headers += PHDR_SIZE;
  return bias + read_user_word(headers + PHDR_VADDR);
}

// The dynamic section of the library that holds `pc`, which its variables follow. `dynamic` is the program's.
__noinline long find_library_data(__u64 dynamic, __u64 pc) {
  for (int i = 0; i < 64 && read_user_word(dynamic) != DT_DEBUG; i++) dynamic += 16;
  __u64 link = read_user_word(read_user_word(dynamic + 8) + R_DEBUG_MAP);
  for (int i = 0; i < MAX_MODULES && link; i++) {
    link = read_user_word(link + LINK_MAP_NEXT);
    __u64 data = read_user_word(link + LINK_MAP_DYNAMIC);
    if (read_user_word(link) <= pc && pc < data) return data;
  }
  return 0;
}

// A thread that raises a signal is in libc, so `pc` tells which library that is.
__noinline int write_abort_message(__u64 time, __u64 pc) {
  __u64 dynamic = find_dynamic_section(auxiliary_value(AT_PHDR), auxiliary_value(AT_PHNUM));
  __u64 data = dynamic ? find_library_data(dynamic, pc) : BPF_CORE_READ(current_task(), mm, end_data);
  for (int at = 0; at < LIBC_DATA_SIZE; at += WORD_BLOCK * 8) search_for_abort_message(time, (data & ~255UL) + at);
  return 0;
}

// If the variable at `slot` is the C++ runtime's list of caught exceptions, the thrown object of the newest; else 0.
// std::terminate counts as a catch, and an exception leaves the list when its catch block ends.
__noinline long caught_object(__u64 slot) {
  __u64 header = read_user_word(slot);
  if (!may_be_pointer(header) || (__u32)read_user_word(slot + 8) > 16) return 0;
  __u64 class = read_user_word(header + 80);
  if (class >> 8 == GNU_EXCEPTION) return class & 1 ? read_user_word(header) : header + 80 + EXCEPTION_OBJECT;
  class = read_user_word(header + 96);
  if (class >> 8 == LLVM_EXCEPTION) return class & 1 ? read_user_word(header + 8) : header + 96 + EXCEPTION_OBJECT;
  return 0;
}

__noinline long search_tls_block(__u64 block) {
  if (!may_be_pointer(block)) return 0;
  for (int i = 0; i < 2 * WORD_BLOCK; i++) {
    __u64 object = caught_object(block + i * 8);
    if (object) return object;
  }
  return 0;
}

// The runtime may be a library of its own or linked into any other, so each module's block is searched.
__noinline long find_exception(__u64 table) {
  __u64 modules = read_user_word(table - TLS_SLOT_SIZE);
  for (int i = 1; i <= TLS_MODULES && i <= modules; i++) {
    __u64 object = search_tls_block(read_user_word(table + i * TLS_SLOT_SIZE));
    if (object) return object;
  }
  return 0;
}

__noinline int write_exception_field(__u64 time, __u64 slot) {
  __u64 pointer = read_user_word(slot);
  return may_be_pointer(pointer) ? write_text(time, TG_EXCEPTION_FIELD, pointer, slot) : 0;
}

// what() cannot be called, so this takes each text that the object points to, and the collector chooses.
__noinline int write_exception(__u64 time, __u64 object) {
  if (!object) return 0;
  __u64 type = read_user_word(object - EXCEPTION_OBJECT + EXCEPTION_TYPE);
  write_text(time, TG_EXCEPTION_TYPE, read_user_word(type + 8), 0);
  // Both runtimes put 128 bytes before the object, and malloc puts the block's size before those.
  __u64 size = (read_user_word(object - 128 - 8) & ~15UL) - 128 - 8;
  for (int i = 0; i < EXCEPTION_FIELDS && i * 8 < size; i++) write_exception_field(time, object + i * 8);
  return 0;
}

// Returns 1 if `pointer` led to text. The arguments and the environment are not the thread's words.
__noinline int write_pointed_text(__u64 time, __u64 pointer, __u64 slot) {
  // Code may reach a constant by way of the start of its 4 KiB page, which is in the middle of some other text.
  if (!may_be_pointer(pointer) || pointer % 4096 == 0) return 0;
  struct mm_struct* mm = BPF_CORE_READ(current_task(), mm);
  if (pointer >= BPF_CORE_READ(mm, arg_start) && pointer < BPF_CORE_READ(mm, env_end)) return 0;
  __u64 start = 0;
  if (bpf_probe_read_user(&start, sizeof(start), (void*)pointer)) {
    // A constant that was only written to /dev/null has never been read. The collector looks for it in its file.
    write_text(time, TG_UNREAD_TEXT, pointer, slot);
    return 0;
  }
  // glog keeps a number before its message.
  if (!is_printable(start)) pointer += 4;
  return is_printable(read_user_word(pointer)) ? write_text(time, TG_POINTED_TEXT, pointer, slot) : 0;
}

__noinline int write_pointed_texts(__u64 time, __u64 first) {
  int written = 0;
  for (int i = 0; i < WORD_BLOCK; i++, first += 8) written += write_pointed_text(time, read_user_word(first), first);
  return written;
}

__noinline int write_texts_near(__u64 time, __u64 sp, __u64 top) {
  int written = 0;
  for (int at = -POINTERS_BELOW_SP; at < POINTERS_ABOVE_SP && sp + at < top; at += WORD_BLOCK * 8) {
    written += write_pointed_texts(time, sp + at);
    if (written >= MOST_POINTED_TEXTS) return 0;
  }
  for (int at = -POINTERS_FAR_BELOW_SP; at < -POINTERS_BELOW_SP; at += WORD_BLOCK * 8) {
    written += write_pointed_texts(time, sp + at);
    if (written >= MOST_POINTED_TEXTS) return 0;
  }
  return 0;
}

static __always_inline __u64 words_top(struct task_struct* task, __u64 sp) {
  __u64 top = stack_top(task, sp);
  return top - sp > TEXT_ABOVE_SP ? sp + TEXT_ABOVE_SP : top;
}

// Loose text is worth looking for only where the thread gave up on the spot.
__noinline int write_texts_of_abort(__u64 time, int signal) {
  struct task_struct* task = current_task();
  __u64 registers = registers_address(task);
  if (is_32_bit(register_at(registers, REG_MODE))) return 0;
  __u64 sp = register_at(registers, REG_SP) & ~7UL;
  if (signal == SIGABRT) write_abort_message(time, register_at(registers, REG_PC));
  write_texts_near(time, sp, words_top(task, sp));
  for (int i = 0; i < TG_PRESERVED_COUNT; i++)
    write_pointed_text(time, register_at(registers, TG_FIRST_PRESERVED + i), sp);
  return 0;
}

// `signal` is 0 for a thread that exits with a failing status.
__noinline int write_last_words(__u64 time, int signal) {
  struct task_struct* task = current_task();
  __u64 registers = registers_address(task);
  if (is_32_bit(register_at(registers, REG_MODE))) return 0;
  __u64 sp = register_at(registers, REG_SP) & ~7UL;
  __u64 top = words_top(task, sp);
  struct tg_header header = {.time = time, .kind = TG_LAST_WORDS, .pid = current_pid(), .tid = current_tid()};
  write_exception(time, find_exception(storage_table(task)));
  copy_pages(FAILURE, packed_ids(&header), time, sp - TEXT_BELOW_SP, top);

  struct tg_last_words* record = reserve(FAILURE, sizeof(*record));
  if (!record) return 0;
  record->header = header;
  record->signal = signal;
  record->sp = sp;
  record->start = sp - TEXT_BELOW_SP;
  record->end = top;
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 0;
}

// A program of its own, which is not loaded when last words are turned off.
SEC("tp_btf/signal_deliver")
int BPF_PROG(find_last_words, int signal, void* kernel_info, struct k_sigaction* action) {
  if (signal != SIGABRT && signal != SIGILL && signal != SIGTRAP) return 0;
  struct tg_process* process = find_process(current_pid());
  struct signal_info info = {};
  if (!process || bpf_probe_read_kernel(&info, sizeof(info), kernel_info)) return 0;
  // Some libraries end a failed check with a trap. Others probe the CPU with one, and handle it.
  bool fatal = (__u64)BPF_CORE_READ(action, sa.sa_handler) == SIG_DFL;
  if (signal == SIGABRT ? info.code != SI_TKILL : !fatal || info.code <= 0) return 0;
  __u64 now = bpf_ktime_get_ns();
  if (!fatal && !within_rate(&process->words_credit, now, SECONDS, 4)) return 0;
  write_texts_of_abort(now, signal);
  return write_last_words(now, signal);
}
