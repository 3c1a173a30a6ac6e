// The records that the kernel programs write and the collector reads. Both sides compile this file.
#pragma once

#include <linux/types.h>

#include "probes/arch/cpu.h"
#include "probes/python_layout.h"

enum {
  TG_PAGE_SIZE = 4096,  // memory is copied in pieces of the smallest page; the settings have the real size
  TG_NAME_SIZE = 16,
  TG_PATH_SIZE = 256,
  TG_CODE_SIZE = 16,
  TG_CODE_BEFORE_SIZE = 48,
  TG_JIT_LISTS = 2,
  TG_SHORT_STACK_SIZE = 3072,
  TG_ELF_HEAD_SIZE = 1024,
  TG_CGROUP_NAMES = 8,
  TG_CGROUP_NAME_SIZE = 96,
};

enum tg_kind {
  TG_TASK_CREATED = 1,
  TG_TASK_FOUND,
  TG_EXEC,
  TG_RENAME,
  TG_THREAD_EXIT,
  TG_PROCESS_EXIT,
  TG_CGROUP_ENTERED,
  TG_CGROUP_LEFT,
  TG_SIGNAL_SENT,
  TG_SIGNAL_TAKEN,
  TG_OOM_KILL,
  TG_FAULT,
  TG_FAULT_MAPPING,
  TG_THREAD_STATE,
  TG_PAGE,
  TG_MODULE,
  TG_MEMORY_CALL,
  TG_FILE,
  TG_TRANSFER,
  TG_DESCRIPTOR_TABLE,
  TG_PYTHON_STATE,
  TG_PYTHON_FRAME,
  TG_TEXT,
  TG_LAST_WORDS,
  TG_LIMITS,
  TG_TRACEBACK_ENTRY,
  TG_EXCEPTION_ARGUMENT,
  TG_EXCEPTION,
  TG_OCCASION,
  TG_RANK_SET,
  TG_CALL,
  TG_CHECKPOINT,  // only a header: CRIU has stopped this process, which need not be traced
};

// Each way to lose data has a counter of its own.
enum tg_loss {
  TG_LOST_EVENTS,
  TG_LOST_FAILURE_RECORDS,
  TG_LOST_PROCESSES,
  TG_LOST_REPEATED_SIGNALS,
  TG_LOST_MAP_ENTRIES,
  TG_LOSS_KINDS,
};

// What one process has lost so far.
struct tg_losses {
  __u64 counts[TG_LOSS_KINDS];
};

// Pids are those of the collector's pid namespace.
struct tg_header {
  __u64 time;
  __u32 kind;
  __u32 pid;
  __u32 tid;
  __u32 reserved;
};

struct tg_registers {
  __u64 words[TG_REGISTER_COUNT];
};

// The top of the calling thread's stack: enough to say where a routine call came from.
struct tg_short_stack {
  struct tg_registers registers;
  __u64 size;
  __u8 bytes[TG_SHORT_STACK_SIZE];
};

struct tg_task {
  __u32 pid;
  __u32 tid;
  __u32 inner_pid;  // as the task's own pid namespace sees it
  __u32 parent_pid;
  __u32 uid;
  __u32 mount_namespace;
  __u32 threads;
  __u32 reserved;
  __u64 process_started;
  __u64 started;
  __u64 thread_pointer;
  __u64 join_word;  // clear_child_tid
  __u64 stack_pointer;
  char name[TG_NAME_SIZE];
};

// The header names the creator. The TG_PAGE records with the same header hold more of its stack.
struct tg_task_created {
  struct tg_header header;
  struct tg_task task;
  __u32 shares_memory;
  __u32 creator_threads;
  struct tg_short_stack stack;
};

struct tg_task_found {
  struct tg_header header;
  struct tg_task task;
  __u32 adopted;  // this pass added its process to the traced set
  __u32 state;
  __s64 off_cpu_ns;         // about how long ago it last went onto a CPU; 0 if the kernel does not keep that
  __u64 registers_address;  // in the kernel, where they stay for the thread's life
  struct tg_registers registers;
};

// The TG_PAGE records with the same header hold the arguments and the environment.
struct tg_exec {
  struct tg_header header;
  __u32 uid;
  __u32 mount_namespace;
  __u64 arguments_start;
  __u64 arguments_end;
  __u64 environment_end;
  char name[TG_NAME_SIZE];
  char path[TG_PATH_SIZE];
  __u32 privileged;  // by a set-id bit or file capabilities
  __u32 cgroup_depth;
  char cgroup[TG_CGROUP_NAMES][TG_CGROUP_NAME_SIZE];  // the innermost first
};

struct tg_rename {
  struct tg_header header;
  char name[TG_NAME_SIZE];
};

struct tg_exit {
  struct tg_header header;
  __u32 wait_status;
  char name[TG_NAME_SIZE];
};

// The header names the target. The sender is whichever task was running, which the code qualifies.
struct tg_signal_sent {
  struct tg_header header;
  __s32 signal;
  __s32 code;
  __u32 result;  // the kernel's TRACE_SIGNAL_* value
  __u32 to_process;
  __u32 sender_pid;
  __u32 sender_tid;
  __u32 sender_uid;
  __u32 sender_exiting;
  __s64 sender_syscall;
  __s64 resident_pages;  // of the target of a signal that kills it or asks it to stop
  char sender_name[TG_NAME_SIZE];
};

struct tg_signal_taken {
  struct tg_header header;
  __s32 signal;
  __s32 code;
  __u64 address;
  __u64 handler;  // SIG_DFL, SIG_IGN or a function
};

// The header names the victim.
struct tg_oom_kill {
  struct tg_header header;
  __u64 limit_pages;  // of the memory cgroup that was full, or 0
  __s64 resident_pages;
  __u64 whole_group;  // memory.oom.group is set for the victim
  char name[TG_NAME_SIZE];
  __u32 allocator_pid;
  __u32 allocator_tid;
  char allocator_name[TG_NAME_SIZE];
};

// A crash signal as a thread first took it. It is written only once it has ended the thread.
struct tg_fault {
  struct tg_header header;
  __u64 taken_at;
  __s32 signal;
  __s32 code;
  __u64 address;
  __u64 handler;
  __u64 handler_flags;
  __u64 trap;
  __u64 error_code;
  __u32 cpu;
  __u32 code_size;
  __u8 code_bytes[TG_CODE_SIZE];
  __u64 code_before_size;
  __u8 code_before[TG_CODE_BEFORE_SIZE];
  struct tg_registers registers;
};

// The kernel's own word on the mapping that holds a fault address.
struct tg_fault_mapping {
  struct tg_header header;
  __u64 address;
  __u64 start;
  __u64 end;
  __u64 flags;
  __u64 file_offset;
  __u64 inode;
  __s64 file_size;
  __s64 modified_ns;
  __u64 filesystem_pages;  // of a tmpfs with a size
  __s64 filesystem_used_pages;
};

enum tg_moment {
  TG_AT_FAULT,      // the faulting thread, from the registers saved then
  TG_BESIDE_FAULT,  // a sibling, at a fault that may yet be survived
  TG_AT_END,        // a thread's own last moment
  TG_AT_LOSS,       // a thread whose descriptors the kernel has just dropped
  TG_AT_CUDA_ERROR,
};

enum tg_stack_outcome {
  TG_STACK_WHOLE,
  TG_STACK_CUT,      // the thread's share of the budget ran out
  TG_STACK_NO_ROOM,  // the ring was too full
  TG_STACK_GONE,     // the address space had been released
  TG_STACK_SKIPPED,
};

// The TG_PAGE records with the same header hold the stack.
struct tg_thread_state {
  struct tg_header header;
  __u32 moment;
  __u32 stack_outcome;
  __u32 state;
  __u32 on_cpu;
  char name[TG_NAME_SIZE];
  struct tg_registers registers;
};

struct tg_page {
  struct tg_header header;
  __u64 address;
  __u8 bytes[TG_PAGE_SIZE];
};

// The first bytes of a loaded ELF file, which hold its build id.
struct tg_module {
  struct tg_header header;
  __u64 address;
  __u8 head[TG_ELF_HEAD_SIZE];
};

// Where a process's JIT compilers list their code for debuggers: the addresses of its __jit_debug_descriptor symbols.
struct tg_jit_lists {
  __u64 descriptors[TG_JIT_LISTS];
};

enum { TG_TEXT_SIZE = 1024 };

enum tg_text_role {
  TG_ABORT_MESSAGE,
  TG_EXCEPTION_TYPE,
  TG_EXCEPTION_FIELD,
  TG_POINTED_TEXT,  // a word of the stack, or a register, points to it
  TG_UNREAD_TEXT,   // the same, but its page was not mapped in, so the record has no bytes
};

struct tg_text {
  struct tg_header header;
  __u64 role;
  __u64 slot;  // where the pointer to it was
  __u64 address;
  char bytes[TG_TEXT_SIZE];
};

// It follows the TG_TEXT records with the same header, and the TG_PAGE records that hold the stack in [start, end).
struct tg_last_words {
  struct tg_header header;
  __s64 signal;
  __u64 sp;
  __u64 start;
  __u64 end;
};

struct tg_use {
  __u64 limit;
  __u64 used;
};

enum { TG_LARGE_REQUEST = 1 << 30 };

enum tg_refusal {
  TG_NOT_REFUSED,  // by an rlimit, at least
  TG_OVER_ADDRESS_SPACE,
  TG_OVER_DATA,
};

// An mmap that went over an rlimit, or was for TG_LARGE_REQUEST bytes or more.
struct tg_memory_request {
  __u64 time;
  __u64 size;
  __u32 tid;
  __u32 refusal;
};

struct tg_limits {
  struct tg_header header;
  struct tg_use address_space;
  struct tg_use data;
  struct tg_use locked;
  struct tg_use cpu_seconds;
  struct tg_use user_tasks;
  struct tg_use cgroup_tasks;  // a limit of 0 means that the kernel has no such controller
  struct tg_use cgroup_pages;
  struct tg_memory_request request;
  __u32 mappings;
  __u32 threads;
  __u32 uid;
  char tasks_cgroup[TG_CGROUP_NAME_SIZE];
  char memory_cgroup[TG_CGROUP_NAME_SIZE];
};

enum tg_memory_call_kind {
  TG_MUNMAP,
  TG_MREMAP,
  TG_BRK,
  TG_DONTFORK,
  TG_DOFORK,
  TG_LOAD_CODE,
};

// Without a stack, the record ends after `length`.
struct tg_memory_call {
  struct tg_header header;
  __u64 call;
  __u64 start;
  __u64 length;
  struct tg_short_stack stack;
};

enum tg_file_kind {
  TG_FILE_UNKNOWN,
  TG_FILE_REGULAR,
  TG_FILE_DIRECTORY,
  TG_FILE_SHM,
  TG_FILE_MEMFD,
  TG_FILE_NVIDIA,
  TG_FILE_DEVICE,
  // The rest have no path.
  TG_FILE_EVENTFD,
  TG_FILE_PIDFD,
  TG_FILE_ANONYMOUS,
  TG_FILE_PIPE,
  TG_FILE_SOCKET,
  TG_FILE_KINDS,
};

enum { TG_FILE_NAMES = 4, TG_FILE_NAME_SIZE = 64, TG_MAX_DESCRIPTORS = 253, TG_FEW_DESCRIPTORS = 8 };

// Of a kind that has no path, the record ends after the first name.
struct tg_file {
  struct tg_header header;
  __u64 identity;  // a kernel address: good for pairing, and never stored
  __u64 inode;
  __s32 number;  // the sender's
  __u8 file_kind;
  __u8 name_count;
  __u8 reaches_root;
  char names[TG_FILE_NAMES][TG_FILE_NAME_SIZE];  // the file's own first
};

enum tg_transfer_end {
  TG_SENT,
  TG_RECEIVED,
  TG_PEEKED,
  TG_DISCARDED,
  TG_TAKEN,  // by pidfd_getfd
};

enum tg_drop_reason {
  TG_NOT_DROPPED,
  TG_AT_LIMIT,
  TG_BUFFER_TOO_SMALL,
  TG_NO_BUFFER,
  TG_UNEXPLAINED,  // the control buffer shows fewer than were offered, for no reason that we can see
};

// What tells one message from another, at both ends. The addresses are the kernel's, and are never stored.
struct tg_message {
  __u64 sending_socket;
  __u64 buffer;   // the sk_buff; 0 at a sender that did not find it in the queue
  __u64 payload;  // its first bytes, also never stored
  __u32 payload_size;
  __u32 count;
};

// One end of a transfer. Its TG_FILE records have the same tid, and the time `files_at`. The record ends after the
// numbers that it needs room for: TG_FEW_DESCRIPTORS, or all.
struct tg_transfer {
  struct tg_header header;
  struct tg_message message;
  __u64 files_at;
  __u64 last_loss;     // when a record was last refused
  __u64 socket_inode;  // of this end
  __u32 socket_type;
  __u32 end;
  __s32 result;  // of a send
  __u32 late;    // this send was made before the record of the thread's last one, in the same batch
  __u32 peer_pid;
  __u32 drop_reason;
  __u32 installed;
  __s32 numbers[TG_MAX_DESCRIPTORS];  // the receiver's
};

struct tg_descriptor_table {
  struct tg_header header;
  __u32 limit;
  __u32 open;
  __u32 kinds[TG_FILE_KINDS];
};

// The functions of an interpreter that are probed.
enum tg_python_site {
  // An optimized build inlines some of these, so an uncaught exception passes at least one, and perhaps all.
  TG_SITE_PRINT,
  TG_SITE_PRINT_EX,
  TG_SITE_SYSTEM_EXIT,
  TG_SITE_LAST_UNCAUGHT = TG_SITE_SYSTEM_EXIT,
  TG_SITE_EXC_INFO,
  TG_SITE_EXCEPTION,
  TG_SITE_EXIT,
  TG_SITE_EXIT_AT_ONCE,
  TG_SITE_PUTENV,
  // The __reduce__ methods, through which a worker passes an exception to its parent.
  TG_SITE_FIRST_PICKLE,
  TG_SITE_PICKLE_OS_ERROR,
  TG_PYTHON_SITES,
};

// What tells one program from another at its exec, on any filesystem. Both count from the start of its code.
struct tg_program_shape {
  __u64 end_of_code;
  __u64 end_of_data;
};

// Where one process has its interpreter.
struct tg_interpreter {
  __u64 runtime;
  __u64 code_type;
  struct tg_python_layout layout;
};

enum { TG_PYTHON_DEPTH = 1024 };

enum tg_python_end {
  TG_PYTHON_WHOLE,
  TG_PYTHON_TOO_DEEP,
  TG_PYTHON_NO_ROOM,
  TG_PYTHON_BROKEN,
};

// It comes before its frames, and both have the header of the stack that they belong to.
struct tg_python_state {
  struct tg_header header;
  __u64 gil;
  __u64 c_frame;
  __u32 gil_size;
  __u32 previous_c_frame;
  __u32 minor;
  __u32 end;
  __u8 holds_gil;
  __u8 collecting;
  __u8 finalizing;
};

// Bytes that do not fit their place in the record are in the stack's TG_PAGE records.
struct tg_python_bytes {
  __u64 address;
  __u32 size;
  __u32 width;  // of a character; 0 if it could not be read
};

struct tg_python_frame {
  struct tg_header header;
  __u64 address;
  __u8 is_shim;
  __u8 is_entry;
  __u8 has_code;  // the rest is set only if so
  __u8 whole_table;
  __s32 instruction;
  __s32 first_line;
  struct tg_python_bytes name;
  struct tg_python_bytes file;
  struct tg_python_bytes table;
  __u8 name_bytes[80];
  __u8 file_bytes[176];
  __u8 table_bytes[512];
};

enum { TG_TYPE_NAME_SIZE = 96 };

// An integer, a string, or only the name of another type. A string is in the TG_PAGE records with the same header.
struct tg_python_value {
  struct tg_header header;
  __s32 integer;
  __u8 is_integer;
  __u8 is_path;  // it is the file name of an OSError, and no argument
  struct tg_python_bytes start;
  struct tg_python_bytes end;  // of a string that is too long to copy whole
  char type[TG_TYPE_NAME_SIZE];
};

// How an exception belongs to the one before it in a chain.
enum tg_exception_link { TG_LINK_NONE, TG_LINK_CAUSE, TG_LINK_CONTEXT, TG_LINK_MEMBER };

// It follows its arguments and its traceback's entries, which are tg_python_frame records, the outermost first.
struct tg_exception {
  struct tg_header header;
  __u32 link;
  __u32 gap_after;  // this many entries; 0 if none were left out
  __u32 is_whole;   // its last entry is that of the raise
  __u32 reserved;
  char type[TG_TYPE_NAME_SIZE];
};

enum tg_occasion_kind { TG_UNCAUGHT, TG_HANDLED, TG_EXIT_CALL, TG_PICKLED };

// It follows the exceptions of one chain and the thread's Python stack, which all have its time.
struct tg_occasion {
  struct tg_header header;
  __u32 occasion;
  __u32 minor;
};

struct tg_rank_set {
  struct tg_header header;
  char value[TG_NAME_SIZE];
};

// What a system call did that may explain another's failure.
enum tg_act {
  TG_NO_ACT,
  TG_OPENED_TO_WRITE,
  TG_OPENED_FRESH,  // to read it, while it was open for writing or had just been written
  TG_MADE_FOLDER,
  TG_REMOVED,
  TG_RENAMED,
  TG_TRUNCATED,
  TG_SHARED_OFFSET,
  TG_BOUND,
  TG_LISTENED,
  TG_CONNECTED,
  TG_CLOSED,
  TG_ARMED_TIMER,
  TG_RENAMED_TO,  // it comes just before its TG_RENAMED
};

enum { TG_END_OF_STREAM = 1000, TG_GAVE_UP };  // these stand beside the values of errno

struct tg_endpoint {
  __u16 family;
  __u16 port;  // in network order
  __u8 address[16];
};

// A system call that failed, or an act. Its Python stack has the same header.
struct tg_call {
  struct tg_header header;
  __u64 made_at;  // a routine failure is handed over only when its thread fails
  __u64 size;     // of the file
  __u32 number;
  __u32 error;
  __u32 act;
  __s32 descriptor;
  __u32 other_pid;   // that last moved a shared offset
  __u32 has_writer;  // some process of this host has the file open for writing
  __u32 mount_namespace;
  __u32 names_size;
  __u32 names_in_mount;  // how many of those bytes name what is below the mount point
  __u16 reaches_root;
  __u16 left_mount;
  struct tg_endpoint local;
  struct tg_endpoint peer;
  char filesystem[TG_NAME_SIZE];  // these two are set for a descriptor
  char source[TG_CGROUP_NAME_SIZE];
  char given[TG_PATH_SIZE];      // the path as it was passed
  char names[2 * TG_PATH_SIZE];  // of the descriptor or of the folder that `given` starts in, innermost first
};

#define TG_WHOLE_HOST (~0ULL)

// Set between open and load.
struct tg_settings {
  __u64 cgroup_id;  // 0 when no cgroup is traced; or TG_WHOLE_HOST
  __u64 event_ring_size;
  __u64 failure_ring_size;
  __u32 pid_namespace;  // the collector's, or 0 for the initial one
  __u32 collector_pid;
  __u32 exits_only;  // descriptors are followed from sys_exit, which fires once for a whole batch of messages
  __u32 last_words;
  __u32 shares_rings;  // several jobs are traced, so one that floods a ring must give way to the others
  __u32 word_type;     // the kernel's id of a struct that starts with a word, to which any address can be cast
  __u32 has_cookies;   // uprobes are placed through uprobe_multi
  __u32 page_size;
  __u64 address_mask;  // the bits of a user address, without a tag or a signature
};

// What the kernel programs keep for each traced process. The collector adds a target as all zeros.
struct tg_process {
  __u64 signal_credit;
  __u64 fault_credit;
  __u64 look_credit;
  __u64 stack_credit;
  __u64 drop_credit;
  __u64 cuda_credit;
  __u64 words_credit;
  __u64 ending_credit;
  __u64 handled_credit;
  __u64 ring_credit;
  __u64 unmapping_credit;
  __u64 error_credit;
  __u64 act_credit;
  __u64 line_credit;
  __u64 fresh_credit;
  __u64 offset_credit;
  __u64 noted_descriptors[8];  // a bit for each whose opening is on record, so that its closing will be too
  __u64 last_uncaught;
  __u64 last_uncaught_at;
  __u64 limits_described_at;
  struct tg_memory_request request;
  __u64 last_faulted_task;
  __u32 last_faulted_tid;
  __u32 mapped_in_round;   // the collector's round in which it last changed its mappings
  __u32 exit_caller_left;  // the thread that called exit_group has passed the exit hook
  __u8 has_faulted;
  __u8 has_execed;
  __u8 exited_in_handler;
  __u8 described;
  __u8 ending;
  __u8 exit_captured;
  __u8 awaits_exit_caller;
};
