#include "capture/kernel/decoder.h"

#include <unistd.h>
#include <algorithm>
#include <csignal>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/arch/cpu.h"
#include "capture/kernel/limits_decoder.h"
#include "capture/program.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

std::string name_in(const char (&buffer)[TG_NAME_SIZE]) { return valid_utf8(text_in(buffer)); }

// The kernel's running counts can dip below zero.
std::uint64_t bytes_in(std::int64_t pages) { return std::max<std::int64_t>(pages, 0) * getpagesize(); }

std::string why_short(std::uint32_t outcome) {
  switch (outcome) {
    case TG_STACK_CUT:
      return "the rest of the stack is beyond this thread's share of the capture budget";
    case TG_STACK_NO_ROOM:
      return "the capture buffer was full";
    case TG_STACK_GONE:
      return "this kernel had released the thread's memory before it could be copied";
    default:
      return "the next frame is in memory that could not be read";
  }
}

// As much of [start, end) as `pages` hold without a gap, from the end that `from_start` names.
std::string join_pages(const std::vector<MemoryCopy>& pages, Address start, Address end, bool from_start) {
  std::string bytes;
  Address next = start;
  for (const MemoryCopy& page : pages) {
    const Address page_end = page.start + page.bytes.size();
    if (page_end <= next || page.start >= end) continue;
    if (page.start > next) {
      if (from_start) break;
      bytes.clear();
      next = page.start;
    }
    bytes.append(page.bytes, next - page.start, std::min(end, page_end) - next);
    next = page_end;
  }
  return bytes;
}

// glibc waits for a mutex while its first word is 2, and keeps the owner's id two words on.
Tid mutex_owner(const Syscall& futex, const RawStack& memory) {
  const std::string mutex = memory.read(futex.arguments[0], 12);
  const bool is_mutex =
      static_cast<std::uint32_t>(number(futex.arguments[2])) == 2 && read_at<std::int32_t>(mutex, 0) == 2;
  const std::int32_t owner = is_mutex ? read_at<std::int32_t>(mutex, 8).value_or(0) : 0;
  constexpr std::int32_t largest_tid = 4 << 20;
  return Tid{owner > 0 && owner <= largest_tid ? owner : 0};
}

// Ring records are aligned to 8 bytes, and stay put while they are decoded.
template <class Record>
const Record& as(std::string_view record) {
  return *reinterpret_cast<const Record*>(record.data());
}

}  // namespace

std::string state_name(std::uint32_t state, bool on_cpu) {
  constexpr std::uint32_t interruptible = 1, uninterruptible = 2, stopped = 4 | 8;
  if (state == 0) return on_cpu ? "running" : "runnable";
  if ((state & stopped) != 0) return "stopped";
  return (state & uninterruptible) != 0 && (state & interruptible) == 0 ? "uninterruptible" : "sleeping";
}

Origin origin_of(const tg_task& task) {
  return {.started = time_from_ns(task.started),
          .thread_pointer = Address{task.thread_pointer},
          .join_word = Address{task.join_word},
          .stack_pointer = Address{task.stack_pointer}};
}

void Decoder::decode(std::string_view record) {
  const auto& header = as<tg_header>(record);
  switch (header.kind) {
    case TG_TASK_CREATED:
      return on(as<tg_task_created>(record));
    case TG_EXEC:
      return on(as<tg_exec>(record));
    case TG_SIGNAL_SENT:
      return on(as<tg_signal_sent>(record));
    case TG_SIGNAL_TAKEN:
      return on(as<tg_signal_taken>(record));
    case TG_FAULT:
      return on(as<tg_fault>(record));
    case TG_FAULT_MAPPING:
      return on(as<tg_fault_mapping>(record));
    case TG_THREAD_STATE:
      return on(as<tg_thread_state>(record));
    case TG_MEMORY_CALL:
      return on(as<tg_memory_call>(record), record.size() == sizeof(tg_memory_call));
    case TG_PYTHON_STATE:
      return python_.on(as<tg_python_state>(record));
    case TG_PYTHON_FRAME:
      return python_.on(as<tg_python_frame>(record));
    case TG_TRACEBACK_ENTRY:
      return exceptions_.on_entry(as<tg_python_frame>(record));
    case TG_EXCEPTION_ARGUMENT:
      return exceptions_.on(as<tg_python_value>(record));
    case TG_EXCEPTION:
      return exceptions_.on(as<tg_exception>(record));
    case TG_OCCASION: {
      RawStack memory{.memory = take_pages(header)};
      python_.complete(header, memory);
      add(header, exceptions_.complete(as<tg_occasion>(record), memory));
      return;
    }
    case TG_CALL: {
      RawStack memory{.memory = take_pages(header)};
      python_.complete(header, memory);
      if (auto call = calls_.decode(as<tg_call>(record), memory)) add(header, std::move(*call));
      return;
    }
    case TG_RANK_SET:
      if (const int rank = parse_integer<int>(text_in(as<tg_rank_set>(record).value)).value_or(-1); rank >= 0)
        add(header, RankSet{rank});
      return;
    case TG_FILE:
      return transfers_.on(as<tg_file>(record));
    case TG_TRANSFER:
      return transfers_.on(as<tg_transfer>(record));
    case TG_DESCRIPTOR_TABLE:
      return transfers_.on(as<tg_descriptor_table>(record));
    case TG_TEXT:
      return last_words_.on(as<tg_text>(record));
    case TG_LAST_WORDS: {
      std::vector<Address> unread;
      AbortTexts texts = last_words_.complete(as<tg_last_words>(record), take_pages(header), unread);
      add(header, std::move(texts)).unread_texts = std::move(unread);
      return;
    }
    case TG_LIMITS:
      add(header, decode_limits(as<tg_limits>(record)));
      return;
    case TG_RENAME:
      add(header, Renamed{name_in(as<tg_rename>(record).name)});
      return;
    case TG_THREAD_EXIT:
      add(header, ThreadExited{});
      return;
    case TG_PROCESS_EXIT:
      add(header, ProcessExited{name_in(as<tg_exit>(record).name), as<tg_exit>(record).wait_status});
      return;
    case TG_CGROUP_LEFT:
      add(header, ProcessExited{name_in(as<tg_task_found>(record).task.name), std::nullopt});
      return;
    case TG_CGROUP_ENTERED:
      return listener_.on_cgroup_entry(time_from_ns(header.time), as<tg_task_found>(record).task);
    case TG_CHECKPOINT:
      return listener_.on_checkpoint(Pid(header.pid));
    case TG_OOM_KILL: {
      const auto& kill = as<tg_oom_kill>(record);
      add(header, OomKill{.allocator = {Pid(kill.allocator_pid), Tid(kill.allocator_tid), name_in(kill.allocator_name)},
                          .cgroup_limit = kill.limit_pages * getpagesize(),
                          .largest = {{Pid(header.pid), name_in(kill.name), bytes_in(kill.resident_pages)}},
                          .whole_group = kill.whole_group != 0});
      return;
    }
    case TG_PAGE: {
      const auto& page = as<tg_page>(record);
      pages_[{header.time, header.tid}].push_back(
          {Address{page.address}, std::string(as_bytes(page.bytes, TG_PAGE_SIZE))});
      return;
    }
    case TG_MODULE: {
      const auto& module = as<tg_module>(record);
      return listener_.on_module(Pid(header.pid), Address{module.address},
                                 parse_elf_head(as_bytes(module.head, TG_ELF_HEAD_SIZE)));
    }
    default:
      return;
  }
}

void Decoder::on(const tg_task_created& record) {
  const tg_task& task = record.task;
  Origin origin = origin_of(task);
  origin.creator = Tid(record.header.tid);
  origin.stack = make_stack(record.header, record.stack);
  if (task.pid == record.header.pid) {
    add(record.header, ThreadStarted{name_in(task.name), std::move(origin)}).event.tid = Tid(task.tid);
    return;
  }
  add(record.header, Forked{Pid(task.pid), Pid(task.inner_pid), Pid(task.parent_pid), name_in(task.name),
                            std::move(origin), record.shares_memory != 0, record.creator_threads});
}

void Decoder::on(const tg_exec& record) {
  listener_.on_exec(time_from_ns(record.header.time), Pid(record.header.pid), record.mount_namespace, record.uid);
  const auto pages = take_pages(record.header);
  const Address middle{record.arguments_end};
  const std::string arguments = join_pages(pages, Address{record.arguments_start}, middle, true);
  const std::string environment = join_pages(pages, middle, Address{record.environment_end}, false);
  Program program = describe_program(text_in(record.path), arguments, environment, record.uid);
  program.privileged = record.privileged != 0;
  for (std::size_t i = std::min<std::size_t>(record.cgroup_depth, TG_CGROUP_NAMES); i-- > 0;)
    program.cgroup += "/" + valid_utf8(text_in(record.cgroup[i]));
  add(record.header, Executed{name_in(record.name), std::move(program)});
}

void Decoder::on(const tg_signal_sent& record) {
  // By the kernel's TRACE_SIGNAL_* values. The last is a signal that was queued without its siginfo.
  constexpr SignalFate fates[] = {SignalFate::queued, SignalFate::ignored, SignalFate::merged, SignalFate::dropped,
                                  SignalFate::queued};
  Signal signal{.number = record.signal,
                .code = record.code,
                .target = Tid(record.header.tid),
                .to_process = record.to_process != 0,
                .context = Actor{Pid(record.sender_pid), Tid(record.sender_tid), name_in(record.sender_name)},
                .context_uid = record.sender_uid,
                .context_exiting = record.sender_exiting != 0,
                .context_syscall = arch::syscall_name(record.sender_syscall),
                .fate = fates[std::min<std::size_t>(record.result, std::size(fates) - 1)]};
  signal.target_resident = bytes_in(record.resident_pages);
  // A timer or a terminal raises its signal in whatever task it interrupts, which is no business of this trace.
  const bool hangs_up = signal.number == SIGHUP && (signal.context_exiting || signal.context_syscall == "close");
  const bool context_matters = signal.number == SIGKILL || hangs_up || (signal.number == SIGCHLD && signal.code > 0);
  if (sender_of(signal) == nullptr && !context_matters) {
    signal.context.reset();
    signal.context_uid = 0;
    signal.context_syscall.clear();
  }
  add(record.header, std::move(signal));
}

void Decoder::on(const tg_signal_taken& record) {
  SignalTaken taken{.number = record.signal, .code = record.code};
  if (record.address != 0) taken.address = Address{record.address};
  if (record.handler <= 1) taken.fate = record.handler == 0 ? SignalFate::defaulted : SignalFate::ignored;
  add(record.header, taken);
}

void Decoder::on(const tg_fault& record) {
  Fault fault{.time = time_from_ns(record.taken_at),
              .signal = record.signal,
              .code = record.code,
              .access = arch::access_of(record),
              .handled = record.handler != 0,
              .cpu = record.cpu,
              .code_bytes = hex_bytes(as_bytes(record.code_bytes, record.code_size)),
              .registers = arch::named_registers(record.registers),
              .snapshot = {.moment = Moment::fault,
                           .state = "running",
                           .pc = arch::pc(record.registers),
                           .sp = arch::sp(record.registers)}};
  fault.code_before = hex_bytes(as_bytes(record.code_before, record.code_before_size));
  // SI_KERNEL comes with address 0, which is no null pointer: the CPU does not report a non-canonical address.
  if (record.code > 0 && record.code != SI_KERNEL) fault.address = Address{record.address};
  add(record.header, std::move(fault));
}

void Decoder::on(const tg_fault_mapping& record) {
  constexpr std::uint64_t read = 1, write = 2, execute = 4, may_share = 0x80;
  const auto flag = [&](std::uint64_t bit, char set, char unset) { return (record.flags & bit) != 0 ? set : unset; };
  FaultMapping found{.address = Address{record.address},
                     .mapping = {.range = {Address{record.start}, Address{record.end}},
                                 .protection = {flag(read, 'r', '-'), flag(write, 'w', '-'), flag(execute, 'x', '-'),
                                                flag(may_share, 's', 'p')},
                                 .offset = record.file_offset,
                                 .inode = record.inode,
                                 .since = time_from_ns(record.header.time)}};
  if (record.inode != 0) {
    found.file = {static_cast<std::uint64_t>(record.file_size), record.modified_ns,
                  record.filesystem_pages * getpagesize(), bytes_in(record.filesystem_used_pages)};
  }
  add(record.header, std::move(found));
}

void Decoder::on(const tg_thread_state& record) {
  constexpr Moment moments[] = {Moment::fault, Moment::beside_fault, Moment::end, Moment::descriptor_loss,
                                Moment::cuda_error};
  Snapshot snapshot{.moment = moments[std::min<std::size_t>(record.moment, std::size(moments) - 1)],
                    .time = time_from_ns(record.header.time),
                    .state = state_name(record.state, record.on_cpu != 0),
                    .syscall = arch::current_syscall(record.registers),
                    .pc = arch::pc(record.registers),
                    .sp = arch::sp(record.registers)};
  // A thread runs to take its last signal. What matters is what that signal interrupted.
  if (snapshot.moment == Moment::end)
    snapshot.state = snapshot.syscall && !snapshot.syscall->name.starts_with("exit") ? "sleeping" : "running";
  if (record.stack_outcome != TG_STACK_SKIPPED) {
    // At a CUDA error the pc is the return address. One byte back, it is on the line of the call.
    tg_registers registers = record.registers;
    if (snapshot.moment == Moment::cuda_error && !snapshot.syscall) arch::step_back(registers);
    snapshot.stack = make_stack(registers, take_pages(record.header), why_short(record.stack_outcome));
    const bool in_futex = snapshot.syscall && snapshot.syscall->name == "futex";
    if (in_futex) snapshot.mutex_owner = mutex_owner(*snapshot.syscall, *unclaimed_stack_);
    python_.complete(record.header, *unclaimed_stack_, in_futex ? snapshot.syscall->arguments[0] : Address{});
  }
  add(record.header, ThreadSeen{name_in(record.name), std::move(snapshot)});
}

void Decoder::on(const tg_memory_call& record, bool has_stack) {
  const Range range{Address{record.start}, Address{record.start + record.length}};
  if (record.call == TG_LOAD_CODE) {
    add(record.header, LibraryLoad{.code = range, .stack = make_stack(record.header, record.stack)});
    return;
  }
  if (record.call == TG_DONTFORK || record.call == TG_DOFORK) {
    add(record.header, ForkAdvised{range, record.call == TG_DOFORK});
    return;
  }
  const Removal how = record.call == TG_MUNMAP   ? Removal::munmap
                      : record.call == TG_MREMAP ? Removal::mremap
                                                 : Removal::brk;
  add(record.header, Unmapped{range, how, has_stack ? make_stack(record.header, record.stack) : StackRef{}});
}

Captured& Decoder::add(const tg_header& header, Event::What what) {
  return out_.emplace_back(
      Captured{.event = {time_from_ns(header.time), Pid(header.pid), Tid(header.tid), std::move(what)},
               .stack = std::move(unclaimed_stack_)});
}

std::vector<MemoryCopy> Decoder::take_pages(const tg_header& header) {
  auto pages = pages_.extract({header.time, header.tid});
  return pages ? std::move(pages.mapped()) : std::vector<MemoryCopy>();
}

void Decoder::add_python_frames(const CudaCall& call, RawStack& stack) {
  const tg_header header{.time = static_cast<__u64>(call.ended.value_or(Time{}).time_since_epoch().count()),
                         .tid = static_cast<__u32>(call.tid)};
  std::ranges::move(take_pages(header), std::back_inserter(stack.memory));
  python_.complete(header, stack);
}

void Decoder::forget_pages_before(Time time) {
  transfers_.forget_files_before(time);
  python_.forget_before(time);
  exceptions_.forget_before(time);
  last_words_.forget_before(time);
  pages_.erase(pages_.begin(), pages_.lower_bound({std::max<std::int64_t>(time.time_since_epoch().count(), 0), 0}));
}

StackRef Decoder::make_stack(const tg_registers& registers, std::vector<MemoryCopy> memory, std::string why_short) {
  unclaimed_stack_ = std::make_shared<RawStack>(
      RawStack{arch::dwarf_registers(registers), std::move(memory), nullptr, std::move(why_short)});
  return {StackId{++stacks_made_}, unclaimed_stack_};
}

StackRef Decoder::make_stack(const tg_header& header, const tg_short_stack& stack) {
  auto memory = take_pages(header);
  if (stack.size == 0) return {};
  memory.push_back({arch::sp(stack.registers), std::string(as_bytes(stack.bytes, stack.size))});
  StackRef made = make_stack(stack.registers, std::move(memory), "top only");
  python_.complete(header, *unclaimed_stack_);
  return made;
}

}  // namespace tracegpu
