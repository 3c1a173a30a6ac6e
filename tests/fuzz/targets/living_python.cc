// The objects of a living interpreter, all of which the job can forge. The input becomes that interpreter's memory.
// Needs: timeline capture/snapshot/process_memory.cc capture/snapshot/python_objects.cc
// Needs: capture/snapshot/python_threads.cc capture/snapshot/python_facts.cc capture/snapshot/python_tasks.cc
// Needs: capture/snapshot/python_rank.cc capture/secrets/
#include <unistd.h>

#include <cstring>

#include "capture/snapshot/python_facts.h"
#include "capture/snapshot/python_rank.h"
#include "fuzz.h"

using namespace tracegpu;

namespace {

constexpr tg_python_layout layouts[] = {
#define PYTHON_LAYOUT(...) {__VA_ARGS__},
#define PYTHON_DEBUG_OFFSET(...)
#include "probes/python_layouts.inc"
#undef PYTHON_LAYOUT
#undef PYTHON_DEBUG_OFFSET
};

// Random bytes would never spell the names that the reader looks for, so the input can point to these.
constexpr const char* type_names[] = {
    "str",  "int",       "tuple",     "dict",          "list",         "set",
    "cell", "method",    "type",      "traceback",     "_thread.lock", "_thread.RLock",
    "Lock", "Condition", "coroutine", "_asyncio.Task", "Future",       "_io.BufferedWriter"};

constexpr std::size_t words = 4096, words_in_an_object = 32;
alignas(4096) std::uint64_t memory[words];

std::uint64_t object_at(std::size_t index) {
  return reinterpret_cast<std::uintptr_t>(&memory[index * words_in_an_object % words]);
}

// Each word is a pointer to an object, a name, a small number, or any number. The input repeats until memory is full.
void forge_memory(std::string_view bytes) {
  fuzz::Input input(bytes);
  for (std::uint64_t& word : memory) {
    if (input.empty()) input = fuzz::Input(bytes);
    const std::uint8_t kind = input.byte();
    word = kind < 128   ? object_at(kind)
           : kind < 160 ? reinterpret_cast<std::uintptr_t>(type_names[kind % std::size(type_names)])
           : kind < 240 ? kind - 160U
                        : input.number();
  }
}

}  // namespace

FUZZ_TARGET(bytes) {
  fuzz::Input input(bytes);
  const tg_interpreter interpreter{object_at(0), object_at(1), layouts[input.byte() % std::size(layouts)]};
  const Address thread_pointer{object_at(input.byte())};
  const WaitKind kind = std::array{WaitKind::futex, WaitKind::sleep, WaitKind::descriptors}[input.byte() % 3];
  forge_memory(input.take(bytes.size()));

  std::atomic<std::uint64_t> reads;
  ProcessMemory process(Tid{gettid()}, reads);
  PythonObjects objects(process, interpreter);
  PythonThreads threads(objects);
  const LivingThread thread = threads.read(thread_pointer);
  ThreadLook look{
      .thread_pointer = thread_pointer, .wait = {.kind = kind, .object = Address{object_at(2)}}, .readings = {{}}};
  add_python_facts(objects, threads, thread, std::span(memory).first(16), look);
  rank_in_python(objects, thread);
  threads.read_coroutine(object_at(3));

  const HandledException exception = look.exception.value_or(HandledException{});
  for (const std::string& text : {look.python_name, look.wait.variable, exception.type, exception.text})
    fuzz::require(fuzz::is_utf8(text), "what a look keeps is UTF-8");
  fuzz::require(thread.frames.size() <= TG_PYTHON_DEPTH, "a stack is bounded");
}
