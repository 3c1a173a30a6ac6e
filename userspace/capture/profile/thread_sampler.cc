#include "capture/profile/thread_sampler.h"

#include "capture/arch/cpu.h"
#include "capture/outside/mount_table.h"
#include "capture/proc_files.h"
#include "capture/snapshot/mark.h"
#include "capture/snapshot/open_files.h"
#include "capture/snapshot/process_reader.h"
#include "capture/snapshot/system_call_wait.h"

namespace tracegpu {
namespace {

// It turns a wait for a futex into one for the GIL, if it is that.
std::optional<RawPythonStack> python_stack_of(const LookTarget& target, ThreadLook& thread, ProcessMemory& memory) {
  if (!target.interpreter) return std::nullopt;
  PythonObjects objects(memory, *target.interpreter);
  PythonThreads threads(objects);
  RawPythonStack stack = threads.read_stack(thread.thread_pointer);
  stack.state.waits_for_gil = threads.is_in_gil(number(thread.wait.object));
  if (stack.state.waits_for_gil) thread.wait = {.kind = WaitKind::gil};
  return stack;
}

// False if the thread has gone elsewhere meanwhile.
bool copy_blocked_stack(const LookTarget& target, tg_task_found found, ProcessMemory& memory, RawStack& raw) {
  constexpr std::uint64_t most = 64 << 10;
  const Address sp = arch::sp(found.registers);
  target.refresh_registers(found);
  MemoryCopy copy{sp, memory.copy(number(sp), std::min<std::uint64_t>(most, found.task.thread_pointer - number(sp)))};
  copy.bytes.shrink_to_fit();
  const std::vector<std::uint64_t> registers = arch::dwarf_registers(found.registers);
  if (!refresh_if_blocked(found) || arch::sp(found.registers) != sp) return false;
  raw.registers = registers;
  raw.memory.push_back(std::move(copy));
  return true;
}

std::uint64_t hash_of_state(const tg_task_found& found, const SampledState& state,
                            const std::optional<RawPythonStack>& python) {
  std::uint64_t hash = mark_with(number(arch::pc(found.registers)), number(arch::sp(found.registers)));
  const auto add = [&](const std::string& text) { hash = mark_with(hash, std::hash<std::string>()(text)); };
  hash = mark_with(hash, number(state.thread.wait.owner));
  add(state.thread.snapshot.state);
  add(state.thread.wait.path);
  for (const OpenFile& file : state.files) add(file.socket ? file.socket->peer : file.name);
  for (const RawPythonFrame& frame : python ? std::span(python->frames) : std::span<const RawPythonFrame>()) {
    add(frame.name.bytes);
    hash = mark_with(hash, frame.instruction);
  }
  return hash;
}

}  // namespace

void ThreadSampler::collect() {
  std::optional<Sample> sample = sampler_ ? sampler_->take({}) : std::nullopt;
  if (!sample) return;
  incomplete_->registers = arch::dwarf_registers(sample->registers);
  incomplete_->memory.push_back({arch::sp(sample->registers), std::move(sample->stack)});
  sampler_.reset();
}

std::uint32_t ThreadSampler::sample(const LookTarget& target, const tg_task_found& as_found, const ThreadLook& looked,
                                    std::vector<SampledState>& states, std::atomic<std::uint64_t>& reads) {
  collect();
  tg_task_found found = as_found;
  found.state = 0;  // so that only what is read now counts
  const Reading before = std::exchange(last_reading_, read_schedule(target.pid, looked.tid));
  const bool is_blocked = refresh_if_blocked(found);
  reads++;
  // It is where it was if it has had no CPU since. A running thread's time is counted late, but its sample comes at
  // once.
  if (last_ && before.turns != 0 && before.turns == last_reading_.turns && before.cpu_ns == last_reading_.cpu_ns &&
      (states[*last_].thread.snapshot.state == "running" ? !is_blocked && sampler_ : is_blocked))
    return *last_;

  sampler_.reset();
  SampledState state{{.tid = looked.tid,
                      .inner_tid = looked.inner_tid,
                      .thread_pointer = looked.thread_pointer,
                      .name = looked.name,
                      .snapshot = {.moment = Moment::trace_end, .time = last_reading_.time, .state = "sleeping"},
                      .readings = {last_reading_},
                      .python_name = looked.python_name}};
  ThreadLook& thread = state.thread;
  ProcessMemory memory(looked.tid, reads);
  if (is_blocked) {
    thread.snapshot.syscall = arch::current_syscall(found.registers);
    thread.wait = read_blocked_call(found, target.tasks, last_reading_.time, memory).wait;
    const auto fields = stat_fields(task_file(found.task, "stat"));
    if (!fields.empty() && fields[0] == "D") thread.snapshot.state = "uninterruptible";
  } else {
    sampler_.emplace(looked.tid, std::chrono::microseconds(50));
    thread.snapshot.state = "running";
    thread.readings.back().run_state = RunState::runs;
  }
  incomplete_ = std::make_shared<RawStack>(RawStack{.code = target.code,
                                                    .why_short = "a sample holds only the top of the stack",
                                                    .python = python_stack_of(target, thread, memory)});
  thread.snapshot.stack = {new_look_stack(), incomplete_};
  const auto place = static_cast<std::uint32_t>(states.size());
  if (is_blocked) {
    SocketTables sockets;
    if (thread.wait.descriptors.size() == 1)
      state.files.push_back(read_open_file(found.task, thread.wait.descriptors[0].number, sockets));
    const std::uint64_t hash = hash_of_state(found, state, incomplete_->python);
    if (const auto known = blocked_.find(hash); known != blocked_.end()) return *(last_ = known->second);
    if (copy_blocked_stack(target, found, memory, *incomplete_)) blocked_[hash] = place;
    if (thread.snapshot.state == "uninterruptible") thread.kernel_stack = kernel_stack_of(found.task);
    const std::string& path = state.files.empty() ? thread.wait.path : state.files[0].name;
    if (path.starts_with('/')) thread.mount = mount_of(read_mounts(task_file(found.task, "mountinfo")), path);
  }
  states.push_back(std::move(state));
  return *(last_ = place);
}

}  // namespace tracegpu
