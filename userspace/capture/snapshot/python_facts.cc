#include "capture/snapshot/python_facts.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "capture/secrets/mask.h"
#include "capture/snapshot/mark.h"
#include "capture/snapshot/python_tasks.h"
#include "capture/snapshot/stack_words.h"
#include "timeline/python/frame.h"

namespace tracegpu {
namespace {

class PythonFacts {
 public:
  PythonFacts(PythonObjects& objects, const LivingThread& thread, ThreadLook& look)
      : objects_(objects), memory_(objects.memory()), layout_(objects.layout()), thread_(thread), look_(look) {}

  void add_name() {
    const auto start = std::ranges::find_if(
        thread_.frames, [](const LivingFrame& frame) { return frame.roles.has(Role::thread_start); });
    if (start == thread_.frames.end()) return;
    const auto attributes = objects_.attributes(start->self());
    look_.python_name = valid_utf8(shortened(objects_.text(objects_.find(attributes, "_name")), 64));
    look_.daemon = objects_.is_true(objects_.find(attributes, "_daemonic"));
  }

  void add_exception() {
    std::uint64_t item = memory_.word(thread_.state + layout_.handled_exceptions);
    for (int depth = 0; item != 0 && depth < 64; depth++, item = memory_.word(item + layout_.handled_previous)) {
      look_.exception = describe_exception(memory_.word(item + layout_.handled_value), false);
      if (look_.exception) return;
    }
    // After the main program has ended, Python waits for its threads and runs its exit functions.
    if (thread_.frames.empty() || !thread_.frames.back().roles.has(Role::awaits_threads)) return;
    const Object sys = objects_.find(objects_.dict_entries(thread_.frames.back().globals), "_sys");
    look_.exception = describe_exception(objects_.attribute(sys, "last_value"), true);
  }

  // A `with` keeps the `__exit__` of its object among the frame's values until the block is left, and the result of
  // that call then takes its slot.
  void add_holds() {
    for (const LivingFrame& frame : thread_.frames) {
      if (frame.is("/concurrent/futures/thread.py", "run")) hold(objects_.attribute(frame.self(), "future"));
      for (std::size_t i = frame.variable_count; i < frame.slots.size(); i++) {
        const Object owner = object_of_exit(frame.slots[i], i + 1 < frame.slots.size() ? frame.slots[i + 1] : 0);
        if (is_lock(owner)) hold(owner);
        if (objects_.type_name(owner) == "Condition" && !has_let_go(owner)) hold(objects_.attribute(owner, "_lock"));
        hold_if_taken(owner);
      }
      for (const Object lock : process_locks_of(frame)) hold_if_taken(lock);
    }
    // The slot is filled before the lock is taken, so the `with` at which the thread waits holds nothing yet.
    const auto wanted = std::ranges::find(look_.holds, look_.wait.object);
    const bool enters_condition = !thread_.frames.empty() && thread_.frames.front().is("/threading.py", "__enter__");
    if (wanted != look_.holds.end() && (enters_condition || is_entering_with())) look_.holds.erase(wanted);
  }

  void refine_wait(std::span<const std::uint64_t> near_wait) {
    Wait& wait = look_.wait;
    const std::uint64_t futex = number(wait.object);
    // From 3.13 a thread parks on a semaphore in its own stack, and notes just before it the address of the lock.
    const Object parked_for = layout_.minor >= 13 ? memory_.word(futex - 8) - PythonObjects::first_field : 0;
    Object lock = is_lock(parked_for) ? parked_for : 0;
    for (const std::uint64_t word : near_wait) {
      if (lock != 0 || word % 8 != 0 || memory_.word(word + PythonObjects::first_field) != futex) continue;
      if (is_lock(word) || objects_.type_name(word) == "_multiprocessing.SemLock") lock = word;
    }
    lock != 0 ? describe_lock(lock) : describe_stream_lock(near_wait);
    for (const LivingFrame& frame : thread_.frames) {
      if (frame.is_users) break;
      if (frame.is("/threading.py", "join")) {
        const auto joined = objects_.attributes(frame.self());
        wait = {.kind = WaitKind::join,
                .owner_pointer = Address{objects_.integer(objects_.find(joined, "_ident"))},
                .until = wait.until};
        return;
      }
      if (frame.is("<frozen importlib._bootstrap>", "acquire") && lock != 0) {
        const auto module_lock = objects_.attributes(frame.self());
        const std::uint64_t owner = objects_.integer(objects_.find(module_lock, "owner"));
        if (owner == 0) return;
        wait.type = "import";
        wait.owner_pointer = Address{owner};
        wait.variable = valid_utf8(shortened(objects_.text(objects_.find(module_lock, "name")), 64));
        return;
      }
      if (frame.is("/concurrent/futures/_base.py", "result") && lock != 0) wait.object = Address{frame.self()};
    }
  }

  // Whether a loop is getting anywhere shows in the user's own frames. A library's may count its retries.
  void add_marks() {
    const bool has_users = std::ranges::any_of(thread_.frames, &LivingFrame::is_users);
    Reading& reading = look_.readings.back();
    // A loop that sleeps after an error, or until a file appears, may count its attempts and get nowhere.
    const bool retries = look_.wait.kind == WaitKind::sleep &&
                         (!look_.paths.empty() || (look_.exception && look_.exception->type != "Empty"));
    std::uint64_t variables = 0;
    for (const LivingFrame& frame : thread_.frames) {
      const bool only_texts = retries && variables == 0;
      if (has_users ? !frame.is_users : is_standard(frame)) continue;
      if (variables == 0) {
        // The module `time` has the name of its function, so only a number to compare with shows a deadline.
        const auto is_float = [&](Object value) { return objects_.type_name(value) == "float"; };
        look_.reads_clock = (names_any(frame, {"time"}) && std::ranges::any_of(values_of(frame), is_float)) ||
                            names_any(frame, {"monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns",
                                              "process_time", "now", "utcnow"});
        reading.place = mark_with(reading.place, frame.line);
      } else {
        variables = mark_with(variables, frame.line);
      }
      variables = mark_with(variables, frame.code);
      for (const Object value : values_of(frame))
        variables = mark_with(variables, only_texts ? std::hash<std::string>()(objects_.text(value)) : mark_of(value));
    }
    if (variables != 0) reading.variables = variables;
  }

  // While a library spins in one call, no frame of its callers changes. A loop that only keeps calling it does.
  void add_busy_mark() {
    std::uint64_t& mark = look_.readings.back().busy_wait;
    for (const LivingFrame& frame : thread_.frames) {
      mark = mark_with(mark_with(mark, frame.code), frame.line);
      for (std::size_t i = 0; i < std::min(frame.variable_count, frame.slots.size()); i++)
        mark = mark_with(mark, mark_of(objects_.out_of_cell(frame.slots[i])));
    }
  }

  void add_ended_work(const PythonThreads& living) {
    constexpr std::size_t most = 4, most_frames = 3;
    std::set<Object> values;
    std::size_t frames = 0;
    for (const LivingFrame& frame : thread_.frames) {
      if (!frame.is_users || frames++ >= most_frames) continue;
      for (const Object value : values_of(frame)) values.insert(value);
      for (const auto& [name, value] : objects_.attributes(frame.self())) values.insert(value);
    }
    for (const Object value : values) {
      const std::string& type = objects_.type_name(value);
      if (type == "module" || type == "type" || look_.ended_work.size() >= most) continue;
      const auto attributes = objects_.attributes(value);
      const Address id{objects_.integer(objects_.find(attributes, "_ident"))};
      if (id != Address{} && objects_.find(attributes, "_daemonic") != 0 && !living.has(id))
        look_.ended_work.push_back({valid_utf8(shortened(objects_.text(objects_.find(attributes, "_name")), 64))});
      if (auto failure =
              type == "Future" ? describe_exception(objects_.find(attributes, "_exception"), false) : std::nullopt)
        look_.ended_work.push_back({{}, std::move(failure)});
    }
  }

  void add_tasks(const LoopTasks& tasks) {
    constexpr std::size_t most = 8;
    std::uint64_t& variables = look_.readings.back().variables;
    for (const LivingThread& task : tasks.suspended) {
      for (const LivingFrame& frame : task.frames) {
        if (!frame.is_users) continue;
        for (const Object value : values_of(frame)) variables = mark_with(variables, mark_of(value));
      }
      if (task.frames.empty() || look_.tasks.size() >= most) continue;
      Stack& stack = look_.tasks.emplace_back();
      for (const RawPythonFrame& frame : task.stack.frames)
        stack.frames.push_back(decode_python_frame(task.stack.minor, frame));
    }
    for (const Object failure : tasks.failures) {
      if (look_.ended_work.size() < most) look_.ended_work.push_back({{}, describe_exception(failure, false)});
    }
  }

  void add_paths() {
    constexpr std::size_t most_paths = 3;
    constexpr std::size_t nearest = 2;
    for (std::size_t i = 0; i < std::min(thread_.frames.size(), nearest); i++) {
      const LivingFrame& frame = thread_.frames[i];
      if (!names_any(frame, {"exists", "lexists", "isfile", "is_file", "isdir", "is_dir", "stat", "listdir", "glob",
                             "flock", "lockf", "O_EXCL", "is_locked", "mkdir", "FileExistsError"}))
        continue;
      std::vector<Object> values = values_of(frame);
      // A path may be wrapped in an object, as pathlib's and filelock's are.
      for (std::size_t next = 0, first_level = values.size(); next < first_level; next++) {
        if (objects_.type_name(values[next]) == "module") continue;
        for (const auto& [name, value] : objects_.attributes(values[next])) values.push_back(value);
      }
      for (const Object value : values) {
        const std::string text = valid_utf8(with_secrets_masked(objects_.text(value)));
        const bool is_path = (text.starts_with('/') || is_known_as(Role::lock_file, text)) && text != frame.file;
        if (is_path && look_.paths.size() < most_paths && std::ranges::count(look_.paths, text) == 0)
          look_.paths.push_back(text);
      }
      if (look_.paths.empty()) look_.paths.emplace_back();
      return;
    }
  }

 private:
  using Object = PythonObjects::Object;

  // The locks' structs are private to their modules, and these fields have not moved from 3.9 to 3.14.
  static constexpr std::uint64_t rlock_owner = 24;
  static constexpr std::uint64_t semaphore_owner = 24;
  static constexpr std::uint64_t semaphore_count = 32;

  static bool is_standard(const LivingFrame& frame) { return frame.file.find("-packages/") == std::string::npos; }

  bool is_lock(Object object) {
    const std::string& type = objects_.type_name(object);
    return type == "_thread.lock" || type == "_thread.RLock";
  }

  void hold(Object object) {
    if (object != 0 && look_.holds.size() < 64) look_.holds.push_back(Address{object});
  }

  // The locks of multiprocessing that the frame has in a variable or names. Its semaphores are not meant to be held.
  std::vector<Object> process_locks_of(const LivingFrame& frame) {
    if (!frame.is_users && frame.file.find("/multiprocess") == std::string::npos) return {};
    std::vector<Object> values = values_of(frame);
    std::erase_if(values, [&](Object value) {
      return objects_.type_name(value) != "Lock" && objects_.type_name(value) != "RLock";
    });
    return values;
  }

  // Of a lock between processes, each process notes how often it has taken it itself, and in which thread.
  void hold_if_taken(Object lock) {
    const Object semaphore = objects_.attribute(lock, "_semlock");
    if (semaphore != 0 && memory_.integer(semaphore + semaphore_count) > 0 &&
        memory_.word(semaphore + semaphore_owner) == number(look_.thread_pointer))
      hold(memory_.word(semaphore + PythonObjects::first_field));
  }

  // A thread inside a `with` on a condition does not hold its lock while it waits on it, or has yet to get it.
  bool has_let_go(Object condition) const {
    const auto* innermost = thread_.frames.data();
    return innermost->self() == condition &&
           (innermost->function == "wait" || innermost->function == "_acquire_restore");
  }

  // A buffered file keeps the id of its lock's holder just after that lock.
  void describe_stream_lock(std::span<const std::uint64_t> near_wait) {
    constexpr std::uint64_t largest_stream = 256;
    // From 3.15 this lock parks its waiters too, which note its address just before their semaphore.
    const std::uint64_t futex = number(look_.wait.object);
    const std::uint64_t lock = layout_.minor >= 15 ? memory_.word(futex - 8) : futex;
    for (const Object stream : near_wait) {
      if (lock == 0 || !objects_.type_name(stream).starts_with("_io.Buffered")) continue;
      for (std::uint64_t field = stream; field < stream + largest_stream; field += 8) {
        if (memory_.word(field) != lock || memory_.word(field + 8) == 0) continue;
        look_.wait.kind = WaitKind::python_lock;
        look_.wait.type = "stream";
        look_.wait.owner = {};
        look_.wait.owner_pointer = Address{memory_.word(field + 8)};
        return;
      }
    }
  }

  // Whether the innermost frame stands at the start of a `with`, and not at a call of `acquire` inside one.
  bool is_entering_with() {
    constexpr int setup_with = 143, before_with_in_11 = 53, before_with_later = 2;
    if (thread_.frames.empty()) return false;
    const LivingFrame& frame = thread_.frames.front();
    const auto is_its_exit = [&](const Object& slot) {
      return number(look_.wait.object) == object_of_exit(slot, &slot != &frame.slots.back() ? (&slot)[1] : 0);
    };
    if (std::ranges::none_of(frame.slots, is_its_exit)) return false;
    // 3.14 enters with an ordinary call, and before 3.11 the bytecode is not in the code object.
    if (layout_.minor >= 14 || layout_.minor < 11) return true;
    const std::uint64_t bytecode = frame.code + objects_.interpreter().layout.bytecode;
    const auto opcode = static_cast<int>(memory_.word(bytecode + frame.instruction) & 0xff);
    return opcode == setup_with || opcode == (layout_.minor < 13 ? before_with_in_11 : before_with_later);
  }

  // The object whose `__exit__` this is, or 0. 3.14 keeps the function and its object in two slots.
  Object object_of_exit(Object slot, Object next) {
    const std::string& type = objects_.type_name(slot);
    const auto is_named = [&](std::uint64_t field) { return objects_.text(memory_.word(field)) == "__exit__"; };
    if (type == "builtin_function_or_method") {
      const std::uint64_t definition = memory_.word(slot + layout_.builtin_definition);
      return memory_.text(memory_.word(definition), 16) == "__exit__" ? memory_.word(slot + layout_.builtin_self) : 0;
    }
    if (type == "method") {
      const Object function = memory_.word(slot + layout_.method_function);
      return is_named(function + layout_.function_name) ? memory_.word(slot + layout_.method_self) : 0;
    }
    const bool unbound = (type == "method_descriptor" && is_named(slot + layout_.descriptor_name)) ||
                         (type == "function" && is_named(slot + layout_.function_name));
    return unbound ? next : 0;
  }

  void describe_lock(Object lock) {
    Wait& wait = look_.wait;
    const std::string& type = objects_.type_name(lock);
    wait.kind = WaitKind::python_lock;
    wait.type = type == "_thread.lock" ? "Lock" : type.substr(type.find('.') + 1);
    wait.owner = {};
    wait.owner_pointer = Address{wait.type == "RLock" ? memory_.word(lock + rlock_owner) : 0};
    if (is_lock(lock)) wait.object = Address{lock};
    // The user knows it by whatever they called: a lock, a queue or an event.
    Object known_as = lock;
    for (const Object wrapper :
         thread_.frames.empty() ? std::vector<Object>() : process_locks_of(thread_.frames.front())) {
      if (objects_.attribute(wrapper, "_semlock") != lock) continue;
      wait.type = "process";
      known_as = wrapper;
    }
    for (const LivingFrame& frame : thread_.frames) {
      if (frame.is_users || !is_standard(frame)) {
        wait.variable = valid_utf8(shortened(name_in(frame, known_as), 64));
        return;
      }
      if (frame.self() != 0) known_as = frame.self();
    }
  }

  std::string name_in(const LivingFrame& frame, Object object) {
    std::vector<Object> names;
    for (const std::uint32_t field : {layout_.variable_names, layout_.cell_names, layout_.free_names}) {
      if (field != 0)
        std::ranges::copy(objects_.tuple_items(memory_.word(frame.code + field)), std::back_inserter(names));
    }
    for (std::size_t i = 0; i < std::min(names.size(), frame.slots.size()); i++) {
      if (objects_.out_of_cell(frame.slots[i]) == object) return objects_.text(names[i]);
    }
    for (const auto& [name, value] : objects_.dict_entries(frame.globals)) {
      if (value == object) return objects_.text(name);
    }
    for (const auto& [name, value] : objects_.attributes(frame.self())) {
      if (value == object && !names.empty()) return objects_.text(names[0]) + "." + objects_.text(name);
    }
    return {};
  }

  std::optional<HandledException> describe_exception(Object exception, bool uncaught) {
    const std::string& type = objects_.type_name(exception);
    if (type.empty() || type == "NoneType") return std::nullopt;
    std::string text;
    for (const Object argument : objects_.tuple_items(memory_.word(exception + layout_.exception_arguments))) {
      if (text.empty()) text = objects_.text(argument);
    }
    Object frame = 0;
    Object traceback = memory_.word(exception + layout_.exception_traceback);
    for (int depth = 0; depth < TG_PYTHON_DEPTH && objects_.type_name(traceback) == "traceback"; depth++) {
      frame = memory_.word(traceback + layout_.traceback_frame);
      traceback = memory_.word(traceback + layout_.traceback_next);
    }
    if (layout_.frame_of_object != 0) frame = memory_.word(frame + layout_.frame_of_object);
    const tg_python_layout& frames = objects_.interpreter().layout;
    const Object code = memory_.word(frame + frames.code) & ~std::uint64_t{7};
    return HandledException{valid_utf8(type), valid_utf8(shortened(with_secrets_masked(text), 400)),
                            valid_utf8(shortened(objects_.text(memory_.word(code + frames.name)), 128)), uncaught};
  }

  bool names_any(const LivingFrame& frame, std::initializer_list<std::string_view> wanted) {
    return std::ranges::any_of(objects_.tuple_items(memory_.word(frame.code + layout_.names)),
                               [&](Object name) { return std::ranges::count(wanted, objects_.text(name)) > 0; });
  }

  // Its variables, the attributes of the first of them, and the globals that its code names.
  std::vector<Object> values_of(const LivingFrame& frame) {
    std::vector<Object> values;
    for (std::size_t i = 0; i < std::min(frame.variable_count, frame.slots.size()); i++)
      values.push_back(objects_.out_of_cell(frame.slots[i]));
    const auto items = objects_.tuple_items(memory_.word(frame.code + layout_.names));
    const std::set<Object> names(items.begin(), items.end());
    for (const auto& entries : {objects_.attributes(frame.self()), objects_.dict_entries(frame.globals)}) {
      // Names are interned, so equal ones are one object.
      for (const auto& [name, value] : entries) {
        if (names.contains(name)) values.push_back(value);
      }
    }
    return values;
  }

  // A new number may get the address of the one that it replaces, and a container grows in place.
  std::uint64_t mark_of(Object value) {
    const std::string& type = objects_.type_name(value);
    if (type == "int") return objects_.integer(value);
    const bool has_content = type == "float" || type == "list" || type == "dict" || type == "set";
    return has_content ? memory_.word(value + PythonObjects::first_field) : value;
  }

  PythonObjects& objects_;
  ProcessMemory& memory_;
  const tg_python_object_layout& layout_;
  const LivingThread& thread_;
  ThreadLook& look_;
};

}  // namespace

void add_python_facts(PythonObjects& objects, PythonThreads& living, const LivingThread& thread,
                      std::span<const std::uint64_t> near_wait, ThreadLook& look) {
  PythonFacts facts(objects, thread, look);
  facts.add_name();
  facts.add_exception();
  if (look.wait.kind == WaitKind::futex) facts.refine_wait(near_wait);
  if (look.wait.kind == WaitKind::sleep) facts.add_paths();
  if (look.wait.kind == WaitKind::python_lock || look.wait.kind == WaitKind::sleep) facts.add_ended_work(living);
  facts.add_holds();
  facts.add_marks();
  look.readings.back().busy_wait = 0;
  if (is_in_busy_wait(look.snapshot)) facts.add_busy_mark();
  if (look.wait.kind == WaitKind::descriptors) facts.add_tasks(find_loop_tasks(objects, living, thread));
}

}  // namespace tracegpu
