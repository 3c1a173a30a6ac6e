#include "capture/snapshot/python_threads.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "timeline/python/frame.h"

namespace tracegpu {

PythonThreads::PythonThreads(PythonObjects& objects) : objects_(objects) {
  constexpr int most_threads = 16 << 10;
  ProcessMemory& memory = objects.memory();
  const auto& [runtime, code_type, layout] = objects.interpreter();
  interpreter_ = memory.word(runtime + layout.main_interpreter);
  if (interpreter_ == 0) return;
  gil_ = layout.minor >= 12 ? memory.word(interpreter_ + layout.gil) : runtime + layout.gil;
  std::uint64_t state = memory.word(interpreter_ + layout.first_thread);
  // The newest comes first. A thread that is starting has its creator's id for a moment, so the oldest is the true one.
  for (int i = 0; i < most_threads && state != 0; i++, state = memory.word(state + layout.next_thread))
    states_[Address{memory.word(state + layout.thread_id)}] = state;
}

void PythonThreads::read_frame(std::uint64_t frame, LivingThread& thread) {
  constexpr int first_shim_owner = 3;
  constexpr std::uint64_t longest_table = 128 << 10;
  constexpr int most_slots = 512;
  // Before 3.11 a frame has a slot for each cell too, between its variables and its values.
  constexpr int room_for_cells = 8;
  ProcessMemory& memory = objects_.memory();
  const auto& [runtime, code_type, layout] = objects_.interpreter();
  const std::uint64_t entry = layout.entry != 0 ? memory.word(frame + layout.entry) & 0xff : 1;
  RawPythonFrame& raw = thread.stack.frames.emplace_back(
      RawPythonFrame{Address{frame}, layout.minor >= 12 && entry >= first_shim_owner, layout.minor < 12 && entry != 0});
  const std::uint64_t code = memory.word(frame + layout.code) & ~std::uint64_t{7};  // 3.14 tags its pointers
  if (raw.is_shim || objects_.type_of(code) != code_type) return;

  const std::uint64_t instruction = memory.word(frame + layout.instruction);
  std::uint64_t bytecode = code + layout.bytecode;
  if (layout.bytecode_copies != 0) {
    const std::uint64_t copy = static_cast<std::uint32_t>(memory.integer(frame + layout.bytecode_copy));
    bytecode = memory.word(memory.word(code + layout.bytecode_copies) + 8 + 8 * copy);
  }
  raw.instruction =
      static_cast<int>(layout.minor >= 11 ? instruction - bytecode : instruction * (layout.minor == 10 ? 2 : 1));
  raw.first_line = memory.integer(code + layout.first_line);
  raw.name = objects_.raw_text(memory.word(code + layout.name));
  raw.file = objects_.raw_text(memory.word(code + layout.filename));
  const std::uint64_t table = memory.word(code + layout.line_table);
  const std::uint64_t size = memory.word(table + objects_.growth() + PythonObjects::first_field);
  const std::uint64_t needed = std::min(std::max(raw.instruction, 0) * std::uint64_t{6} + 64, longest_table);
  raw.whole_table = table != 0 && size <= needed;
  raw.table = {memory.bytes(table + layout.bytes_data, std::min(size, needed)), 1};
  if (objects_.growth() != 0 || !with_variables_) return;

  const tg_python_object_layout& more = objects_.layout();
  const std::string name = objects_.text(memory.word(code + layout.name));
  LivingFrame living{code, memory.word(frame + more.globals), raw.instruction, name.substr(name.rfind('.') + 1),
                     objects_.text(memory.word(code + layout.filename))};
  living.line = decode_python_frame(static_cast<int>(layout.minor), raw).line;
  living.roles = Frame{.function = living.function, .file = living.file, .kind = FrameKind::python}.known_roles();
  living.is_users = !living.roles.has(Role::installed);
  const int variables = std::clamp(memory.integer(code + more.variable_count), 0, most_slots);
  int slots = variables + std::clamp(memory.integer(code + more.stack_size), 0, most_slots);
  if (layout.minor < 11) slots = std::min(slots + room_for_cells, memory.integer(frame + PythonObjects::first_field));
  living.variable_count = variables;
  for (int i = 0; i < slots; i++)
    living.slots.push_back(memory.word(frame + more.slots + std::uint64_t{8} * i) & ~std::uint64_t{3});
  thread.frames.push_back(std::move(living));
}

LivingThread PythonThreads::read_coroutine(PythonObjects::Object coroutine) {
  constexpr std::size_t deepest = 32;
  const tg_python_object_layout& layout = objects_.layout();
  LivingThread task{.stack = {.minor = static_cast<int>(layout.minor)}};
  while (objects_.type_name(coroutine) == "coroutine" && task.frames.size() < deepest) {
    const std::uint64_t field = coroutine + layout.coroutine_frame;
    read_frame(layout.minor >= 11 ? field : objects_.memory().word(field), task);
    if (task.frames.size() != task.stack.frames.size()) break;
    // What it awaits is the last of its values that is not stale.
    const LivingFrame& frame = task.frames.back();
    const auto values = std::span(frame.slots).subspan(std::min(frame.variable_count, frame.slots.size()));
    const auto awaited = std::ranges::find_if(values, [&](PythonObjects::Object value) {
      return objects_.type_name(value) == "coroutine" || objects_.type_name(value) == "_asyncio.FutureIter";
    });
    coroutine = awaited != values.end() ? *awaited : 0;
  }
  task.stack.frames.resize(task.frames.size());
  std::ranges::reverse(task.frames);
  std::ranges::reverse(task.stack.frames);
  return task;
}

LivingThread PythonThreads::read(Address thread_pointer) {
  ProcessMemory& memory = objects_.memory();
  const auto& [runtime, code_type, layout] = objects_.interpreter();
  LivingThread thread{.stack = {.minor = static_cast<int>(layout.minor), .previous_c_frame = layout.previous_c_frame}};
  PythonState& flags = thread.stack.state;
  flags.finalizing = memory.word(runtime + layout.finalizing) != 0;
  flags.collecting = interpreter_ != 0 && memory.integer(interpreter_ + layout.collecting) != 0;
  const auto found = states_.find(thread_pointer);
  if (found == states_.end()) return thread;

  thread.state = found->second;
  flags.holds_gil =
      memory.integer(gil_ + layout.gil_locked) > 0 && memory.word(gil_ + layout.gil_holder) == thread.state;
  const std::uint64_t c_frame = layout.c_frame != 0 ? memory.word(thread.state + layout.c_frame) : 0;
  thread.stack.c_frame = Address{c_frame};
  std::uint64_t frame =
      memory.word((layout.minor == 11 || layout.minor == 12 ? c_frame : thread.state) + layout.current_frame);
  for (; frame != 0 && thread.stack.frames.size() < TG_PYTHON_DEPTH; frame = memory.word(frame + layout.previous_frame))
    read_frame(frame, thread);
  if (frame != 0)
    thread.stack.why_short = fmt::format("the Python stack is cut at {} frames", thread.stack.frames.size());
  return thread;
}

RawPythonStack PythonThreads::read_stack(Address thread_pointer) {
  with_variables_ = false;
  LivingThread thread = read(thread_pointer);
  with_variables_ = true;
  return std::move(thread.stack);
}

}  // namespace tracegpu
