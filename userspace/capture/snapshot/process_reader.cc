#include "capture/snapshot/process_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <sstream>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/arch/cpu.h"
#include "capture/kernel/decoder.h"
#include "capture/outside/mount_table.h"
#include "capture/proc_files.h"
#include "capture/snapshot/mark.h"
#include "capture/snapshot/open_files.h"
#include "capture/snapshot/python_facts.h"
#include "capture/snapshot/python_rank.h"
#include "capture/snapshot/running_sample.h"
#include "capture/snapshot/system_call_wait.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

std::uint64_t bytes_moved_by(const tg_task& task) {
  std::istringstream counts(read_file(task_file(task, "io")).value_or(""));
  std::string label;
  std::uint64_t read = 0, written = 0;
  counts >> label >> read >> label >> written;
  return read + written;
}

void set_registers(Snapshot& snapshot, const tg_registers& registers) {
  snapshot.syscall = arch::current_syscall(registers);
  snapshot.pc = arch::pc(registers);
  snapshot.sp = arch::sp(registers);
}

class ThreadReader {
 public:
  ThreadReader(const LookTarget& target, std::atomic<std::uint64_t>& reads)
      : target_(target), reads_(reads), memory_(Tid(target.tasks.front().task.tid), reads) {
    if (target.interpreter) python_.emplace(objects_.emplace(memory_, *target.interpreter));
  }

  // False if the thread is running, or woke up while it was read and went elsewhere.
  bool read_blocked(tg_task_found found, ThreadLook& look) {
    constexpr int most_tries = 3;
    // No page that `memory_` has kept is older than this reading.
    Reading cached_since = look.readings.back();
    for (int tries = 1;; tries++) {
      std::optional<ThreadLook> read = read_once(found, look);
      if (!read) return false;
      const Reading after = read_schedule(target_.pid, look.tid);
      const bool woke = after.turns != cached_since.turns || after.cpu_ns != cached_since.cpu_ns;
      if (woke && (!refresh_if_blocked(found) || arch::sp(found.registers) != read->snapshot.sp)) return false;
      // Memory that was read while it was awake shows its frames half set. But one that wakes hundreds of times a
      // second, as a waiter for the GIL does, is good if it is back in the same place.
      if (!woke || tries == most_tries || read->wait.kind == WaitKind::gil) {
        look = std::move(*read);
        return true;
      }
      cached_since = after;
      memory_.forget();
    }
  }

  void read_running(tg_task_found found, const Sampler& sampler, Time deadline, ThreadLook& look) {
    std::optional<Sample> sample;
    do {
      memory_.forget();
      reads_++;
      sample = sampler.take(10ms);
      if (!sample && read_blocked(found, look)) return;
    } while (!sample && !sampler.refused() && Clock::now() < deadline);

    const bool matches = !sample || take_matching_sample(look, *sample);
    look.snapshot = {.moment = Moment::trace_end, .time = look.snapshot.time, .state = "running"};
    look.asleep_since.reset();
    Reading& reading = look.readings.back() = read_schedule(target_.pid, look.tid);
    reading.run_state = RunState::runs;
    found.registers = sample ? sample->registers : tg_registers{};
    if (sample) set_registers(look.snapshot, found.registers);
    if (sample && !sample->in_kernel) {
      for (const std::uint64_t value : arch::data_registers(found.registers))
        reading.registers = mark_with(reading.registers, value);
    }
    add_stack(found, sample ? std::move(sample->stack) : std::string(), look);
    reading.stack = look.snapshot.stack;
    if (matches) return;
    look.snapshot.stack = {new_look_stack(),
                           std::make_shared<RawStack>(
                               RawStack{.code = target_.code,
                                        .why_short = "it moved too fast for its native frames to be matched with these",
                                        .python = reading.stack.raw->python})};
  }

  // The frames of a thread that is running can come apart as they are read, as when a generator yields.
  std::optional<int> rank(const ThreadLook& main) {
    const int most_tries = main.readings.back().run_state == RunState::runs ? 4 : 1;
    for (int tries = 0; python_ && tries < most_tries; tries++) {
      if (tries > 0) memory_.forget();
      if (const auto found = rank_in_python(*objects_, python_->read(main.thread_pointer))) return found;
    }
    return std::nullopt;
  }

  std::optional<int> joined_as(const ThreadLook& main) {
    return python_ ? rank_joined_as(*objects_, python_->read(main.thread_pointer)) : std::nullopt;
  }

 private:
  std::vector<std::pair<PythonObjects::Object, int>> python_place(const ThreadLook& look) {
    memory_.forget();
    std::vector<std::pair<PythonObjects::Object, int>> place;
    for (const LivingFrame& frame : python_ ? python_->read(look.thread_pointer).frames : std::vector<LivingFrame>())
      place.emplace_back(frame.code, frame.instruction);
    return place;
  }

  // Python's frames are read some time after the sample. They belong with it only if they were the same before it.
  // On success, `memory_` holds those frames.
  bool take_matching_sample(const ThreadLook& look, Sample& sample) {
    constexpr int most_tries = 3;
    auto before = python_place(look);
    for (int tries = 0; tries < most_tries && !before.empty(); tries++) {
      std::optional<Sample> next = Sampler(look.tid).take(20ms);
      auto after = python_place(look);
      if (next) sample = std::move(*next);
      // A thread that has had no CPU meanwhile may still have moved between the first sample and `before`.
      if (next && after == before) return true;
      before = std::move(after);
    }
    return before.empty();
  }

  std::optional<ThreadLook> read_once(tg_task_found& found, const ThreadLook& look) {
    const Reading before = read_schedule(target_.pid, look.tid);
    if (!refresh_if_blocked(found)) return std::nullopt;
    target_.refresh_registers(found);
    ThreadLook read = look;
    if (found.state == 0) read.snapshot.state = "sleeping";
    if (before.turns != look.readings.back().turns) read.asleep_since.reset();
    set_registers(read.snapshot, found.registers);
    BlockedCall call = read_blocked_call(found, target_.tasks, read.asleep_since.value_or(before.time), memory_);
    read.wait = std::move(call.wait);
    if (read.wait.kind == WaitKind::path && read.kernel_stack.empty()) read.kernel_stack = kernel_stack_of(found.task);
    Reading& reading = read.readings.back() = before;
    reading.run_state = call.has_timeout ? RunState::waits_with_timeout : RunState::waits;
    if (!add_stack(found, {}, read)) {
      reading.place = mark_with(number(read.snapshot.pc), number(read.snapshot.sp));
      for (const std::uint64_t value : arch::preserved_registers(found.registers))
        reading.variables = mark_with(reading.variables, value);
    }
    return read;
  }

  // `top` is the part of the stack that has been copied already. True if the thread has Python frames.
  bool add_stack(const tg_task_found& found, std::string top, ThreadLook& look) {
    constexpr std::uint64_t most = 256 << 10;
    auto raw =
        std::make_shared<RawStack>(RawStack{.code = target_.code, .why_short = "the rest of the stack was not copied"});
    const std::uint64_t sp = number(look.snapshot.sp);
    if (sp == 0) {
      raw->why_short = "it was running, and no sample of it could be taken";
    } else {
      // The C library puts a thread's descriptor at the top of its stack. The main thread's stack ends with its
      // mapping.
      const std::uint64_t size = std::min<std::uint64_t>(most, found.task.thread_pointer - sp);
      if (top.size() < size) top += memory_.copy(sp + top.size(), size - top.size());
      top.shrink_to_fit();
      raw->registers = arch::dwarf_registers(found.registers);
      raw->memory.push_back({Address{sp}, std::move(top)});
      raw->memory.push_back({Address{sp - arch::red_zone}, memory_.copy(sp - arch::red_zone, arch::red_zone)});
    }
    look.snapshot.stack = {new_look_stack(), raw};
    look.readings.back().bytes = bytes_moved_by(found.task);
    if (!python_) return false;

    LivingThread thread = python_->read(look.thread_pointer);
    if (!thread.stack.state.holds_gil && python_->is_in_gil(number(look.wait.object))) {
      thread.stack.state.waits_for_gil = true;
      look.wait = {.kind = WaitKind::gil};
    }
    if (thread.state != 0 && objects_->growth() == 0)
      add_python_facts(*objects_, *python_, thread, words_near_wait(found, *raw), look);
    if (thread.state != 0 && look.tid == leader_of(target_.pid) && look.python_name.empty())
      look.python_name = "MainThread";
    if (look.exception && target_.without_messages) look.exception->text.clear();
    for (EndedWork& work : look.ended_work) {
      if (work.exception && target_.without_messages) work.exception->text.clear();
    }
    raw->python = std::move(thread.stack);
    return !thread.frames.empty();
  }

  static std::vector<std::uint64_t> words_near_wait(const tg_task_found& found, const RawStack& raw) {
    constexpr std::size_t reach = 1024;
    std::vector<std::uint64_t> words = arch::preserved_registers(found.registers);
    for (std::size_t at = 0; at < reach && !raw.memory.empty(); at += sizeof(std::uint64_t))
      words.push_back(read_at<std::uint64_t>(raw.memory.front().bytes, at).value_or(0));
    return words;
  }

  const LookTarget& target_;
  std::atomic<std::uint64_t>& reads_;
  ProcessMemory memory_;
  std::optional<PythonObjects> objects_;
  std::optional<PythonThreads> python_;
};

// A thread that has not been on a CPU is as it was, but another thread can take or leave the lock that it waits for.
bool is_unchanged(const ThreadLook& before, const ThreadLook& now) {
  const Reading& last = before.readings.back();
  const bool depends_on_others = before.wait.owner != Tid{} || before.wait.owner_pointer != Address{};
  return last.run_state != RunState::runs && last.turns != 0 && last.turns == now.readings.back().turns &&
         before.snapshot.stack.raw && before.snapshot.state == now.snapshot.state && !depends_on_others;
}

void add_ended_children(const tg_task& task, Look& look) {
  constexpr std::size_t most = 16;
  const std::string children = read_file(task_file(task, "children")).value_or("");
  for (const std::string_view child : split(children, ' ')) {
    EndedChild ended{Pid{parse_integer<int>(child).value_or(0)}};
    const auto fields = stat_fields(fmt::format("/proc/{}/stat", ended.pid), &ended.name);
    if (fields.empty() || fields.front() != "Z" || look.ended_children.size() >= most) continue;
    ended.wait_status = parse_integer<int>(fields.back()).value_or(0);
    look.ended_children.push_back(std::move(ended));
  }
}

}  // namespace

StackId new_look_stack() {
  // The kernel programs' stacks are numbered from 1.
  static std::atomic<std::uint64_t> next{std::uint64_t{1} << 40};
  return StackId{next++};
}

std::vector<std::string> kernel_stack_of(const tg_task& task) {
  constexpr std::size_t most = 12;
  std::vector<std::string> functions;
  // "[<0>] fifo_open+0x1c/0x2f0"
  const std::string lines = read_file(task_file(task, "stack")).value_or("");
  for (const std::string_view line : split(lines, '\n')) {
    const std::size_t start = line.find(' ') + 1;
    if (start > 0 && functions.size() < most)
      functions.push_back(valid_utf8(line.substr(start, line.find('+') - start)));
  }
  if (const auto channel = functions.empty() ? read_file(task_file(task, "wchan")) : std::nullopt; channel > "0")
    functions.push_back(valid_utf8(*channel));
  return functions;
}

bool refresh_if_blocked(tg_task_found& found) {
  const auto line = read_file(task_file(found.task, "syscall"));
  if (!line) return found.state != 0;
  std::istringstream fields(*line);
  std::int64_t call = 0;
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t sp = 0, pc = 0;
  if (!(fields >> call >> std::hex)) return false;
  for (std::size_t i = 0; call >= 0 && i < arguments.size(); i++) fields >> arguments[i];
  if (!(fields >> sp >> pc)) return false;
  // A stopped thread shows its last call, whether or not it is still in it.
  if (Address{sp} != arch::sp(found.registers) || Address{pc} != arch::pc(found.registers) || found.state == 0)
    arch::set_syscall(found.registers, call, arguments, Address{sp}, Address{pc});
  return true;
}

Look outline_of(const LookTarget& target) {
  Look look;
  for (const tg_task_found& found : target.tasks) {
    const tg_task& task = found.task;
    const Time seen = time_from_ns(found.header.time);
    ThreadLook thread{.tid = Tid(task.tid),
                      .inner_tid = Tid(task.tid),
                      .thread_pointer = Address{task.thread_pointer},
                      .name = valid_utf8(text_in(task.name)),
                      .snapshot = {.moment = Moment::trace_end, .time = seen, .state = state_name(found.state, true)},
                      .readings = {read_schedule(target.pid, Tid(task.tid))}};
    // The saved registers of a thread that is running are stale.
    if (found.state == 0) {
      thread.readings.back().run_state = RunState::runs;
    } else {
      set_registers(thread.snapshot, found.registers);
      if (found.off_cpu_ns > 0)
        thread.asleep_since = std::max(seen - Duration{found.off_cpu_ns}, time_from_ns(task.started));
    }
    if (thread.snapshot.state == "uninterruptible") thread.kernel_stack = kernel_stack_of(task);
    if (task.inner_pid != task.pid) {
      const std::string numbers = status_field(read_file(task_file(task, "status")).value_or(""), "NSpid:");
      thread.inner_tid = Tid{parse_integer<int>(numbers.substr(numbers.rfind('\t') + 1)).value_or(0)};
    }
    look.threads.push_back(std::move(thread));
  }
  return look;
}

void read_threads(const LookTarget& target, const Look* earlier, Look& look, std::atomic<std::uint64_t>& reads) {
  constexpr std::size_t most_at_once = 32;
  // On a crowded host a thread that is ready to run may wait this long for a CPU.
  constexpr Duration patience = 1s;
  ThreadReader reader(target, reads);
  look.rank = reader.rank(look.threads.front());
  if (!look.rank && earlier != nullptr) look.rank = earlier->rank;
  look.joined_as = reader.joined_as(look.threads.front());
  std::vector<std::size_t> running;
  for (std::size_t i = 0; i < look.threads.size(); i++) {
    ThreadLook& thread = look.threads[i];
    const ThreadLook* before = earlier != nullptr ? earlier->thread(thread.tid) : nullptr;
    if (before != nullptr && is_unchanged(*before, thread)) {
      const Time now = thread.readings.back().time;
      thread = *before;
      thread.readings.erase(thread.readings.begin(), thread.readings.end() - 1);
      thread.readings.back().time = thread.snapshot.time = now;
    } else if (!reader.read_blocked(target.tasks[i], thread)) {
      running.push_back(i);
    }
  }
  for (std::size_t first = 0; first < running.size(); first += most_at_once) {
    const auto batch = std::span(running).subspan(first, std::min(most_at_once, running.size() - first));
    std::deque<Sampler> samplers;
    for (const std::size_t i : batch) samplers.emplace_back(look.threads[i].tid);
    const Time deadline = Clock::now() + patience;
    for (std::size_t n = 0; n < batch.size(); n++)
      reader.read_running(target.tasks[batch[n]], samplers[n], deadline, look.threads[batch[n]]);
  }
}

void read_relations(const LookTarget& target, SocketTables& sockets, Look& look, std::atomic<std::uint64_t>& reads) {
  constexpr std::size_t flags_field = 6;
  constexpr std::uint32_t forked_without_exec = 0x40;
  const tg_task& first = target.tasks.front().task;
  const auto fields = stat_fields(task_file(first, "stat"));
  look.forked = fields.size() > flags_field &&
                (parse_integer<std::uint32_t>(fields[flags_field]).value_or(0) & forked_without_exec) != 0;
  for (const tg_task_found& found : target.tasks) add_ended_children(found.task, look);
  look.files = read_open_files(first, look.threads, sockets, reads);
  for (ThreadLook& thread : look.threads) {
    Reading& reading = thread.readings.back();
    reading.traffic = reading.all_traffic = 0;
    for (const OpenFile& file : thread.paths.empty() ? std::span<const OpenFile>() : look.files)
      reading.all_traffic += file.socket ? file.socket->traffic : 0;
    if (thread.snapshot.state == "uninterruptible" || thread.wait.kind == WaitKind::path) {
      const OpenFile* file = thread.wait.descriptors.empty() ? nullptr : look.file(thread.wait.descriptors[0].number);
      thread.mount =
          mount_of(read_mounts(task_file(first, "mountinfo")), file != nullptr ? file->name : thread.wait.path);
    }
    for (const AwaitedDescriptor& awaited : thread.wait.descriptors) {
      const OpenFile* file = look.file(awaited.number);
      if (file != nullptr && file->socket) reading.traffic += file->socket->traffic;
    }
  }
}

}  // namespace tracegpu
