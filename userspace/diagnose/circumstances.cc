#include "diagnose/circumstances.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

bool is_interpreters(const Frame& frame) { return frame.is(Role::interpreter); }
bool is_foreign_function_layer(const Frame& frame) { return frame.is(Role::foreign_call); }

// `frames` are those outside the called function. Without libc's debug info, only its exports have names.
std::optional<Hook> hook_under(std::span<const Frame> frames) {
  const bool by_linker = frames[0].is(Role::linker);
  for (const Frame& frame : frames) {
    if (!is_runtime(frame)) break;
    if (frame.function == "exit" || frame.function == "__run_exit_handlers") return Hook::exit_handler;
    if (frame.function == "dlclose") return Hook::unloading;
    if (frame.function == "__call_tls_dtors" && &frame != &frames.back() && (&frame + 1)->function == "start_thread")
      return Hook::thread_exit;
    if (by_linker && (frame.function == "dlopen" || frame.function == "_dl_init")) return Hook::initializer;
  }
  return std::nullopt;
}

std::string describe(const HookCall& call) {
  const std::string function = describe(*call.function);
  switch (call.hook) {
    case Hook::initializer:
      return fmt::format("It was loading {}, in the initializer {}.", call.function->module, function);
    case Hook::exit_handler:
      return fmt::format("It was exiting, in the exit handler or static destructor {}.", function);
    case Hook::unloading:
      return fmt::format("It was unloading a library, in the destructor {}.", function);
    case Hook::thread_exit:
      return fmt::format("The thread was ending, in the destructor of a thread-local object, {}.", function);
  }
  return {};
}

}  // namespace

bool is_free_threaded(const Process& process) {
  return process.interpreter && process.interpreter->version.ends_with('t');
}

std::optional<CallIntoPython> call_without_gil(const ThreadView& thread) {
  const Stack* stack = thread.stack;
  // Once the interpreter is shutting down, the GIL no longer says who may run.
  if (stack == nullptr || !stack->python || stack->python->holds_gil || stack->python->waits_for_gil ||
      stack->python->finalizing) {
    return std::nullopt;
  }
  return call_into_python(*stack);
}

std::optional<CallIntoPython> call_into_python(const Stack& stack) {
  const auto& frames = stack.frames;
  const auto entered = std::ranges::find_if_not(frames, is_runtime);
  const auto caller = std::find_if_not(entered, frames.end(), is_interpreters);
  if (caller == entered || caller == frames.end() || caller->kind != FrameKind::native) return std::nullopt;
  const Frame& function = *std::prev(caller);
  if (!starts_with_any(function.function, {"Py", "_Py"}) || function.is(Role::needs_no_gil)) return std::nullopt;
  // A built-in function that the extension has called may release the GIL by itself.
  if (std::any_of(entered, caller,
                  [](const Frame& frame) { return frame.is(Role::needs_no_gil) && !frame.function.ends_with("Func"); }))
    return std::nullopt;
  const auto named = std::find_if(caller, frames.end(), [&](const Frame& frame) {
    return frame.module != caller->module || (!frame.inlined && !frame.function.starts_with("pybind11::"));
  });
  return CallIntoPython{&function, named != frames.end() && named->module == caller->module ? &*named : &*caller};
}

bool is_in_interpreter_alone(std::span<const Frame> frames) {
  const auto end = std::ranges::find(frames, FrameKind::python, &Frame::kind);
  return std::any_of(frames.begin(), end == frames.end() ? end : std::min(end + 2, frames.end()), is_interpreters) &&
         std::all_of(frames.begin(), end, [](const Frame& frame) {
           return is_interpreters(frame) || (is_runtime(frame) && !is_foreign_function_layer(frame)) ||
                  frame.function == "_start";
         });
}

std::optional<HookCall> hook_in(std::span<const Frame> frames) {
  for (std::size_t at = 0; at + 1 < frames.size(); at++) {
    if (frames[at].kind == FrameKind::python) break;
    // A destructor of the standard library's is still the program's, if the compiler put it into the program.
    const auto in_c_library = [](const Frame& frame) { return frame.is(Role::c_library) || frame.is(Role::linker); };
    if (in_c_library(frames[at]) || !in_c_library(frames[at + 1])) continue;
    if (const auto hook = hook_under(frames.subspan(at + 1))) return HookCall{*hook, &frames[at]};
  }
  return std::nullopt;
}

const Frame* caller_of_callback(std::span<const Frame> frames) {
  const auto caller = std::ranges::find_if(frames, [](const Frame& frame) {
    return !is_runtime(frame) && !is_interpreters(frame) && !is_foreign_function_layer(frame) &&
           (frame.kind == FrameKind::python || !frame.module.empty());
  });
  if (caller == frames.begin() || caller == frames.end() || caller->kind == FrameKind::python) return nullptr;
  return std::prev(caller)->module.starts_with("libffi") ? &*caller : nullptr;
}

std::vector<std::string> extensions_of(const Process& process) {
  std::multimap<Time, std::string, std::greater<>> by_time;
  for (const auto& [start, mapping] : process.memory.content().mappings) {
    const std::string_view name = base_name(mapping.path);
    const auto has = [&path = mapping.path](std::string_view part) { return path.find(part) != std::string::npos; };
    const bool of_system =
        (mapping.path.starts_with("/usr/lib") || mapping.path.starts_with("/lib")) && !has("-packages/");
    if (mapping.protection.find('x') == std::string::npos || name.find(".so") == std::string_view::npos || of_system ||
        has("/lib-dynload/"))
      continue;
    by_time.emplace(mapping.since, fmt::format("{}.so", name.substr(0, name.find('.'))));
  }
  std::vector<std::string> names;
  for (auto& [time, name] : by_time) {
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

std::string list_of_extensions(std::vector<std::string> names) {
  if (names.size() > 8) {
    names[4] = fmt::format("{} more", names.size() - 7);
    names.erase(names.begin() + 5, names.end() - 3);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::vector<std::string> circumstances_of(const IncidentView& view) {
  std::vector<std::string> sentences;
  if (view.threads.empty() || !view.threads[0].crashed || view.threads[0].stack == nullptr) return sentences;
  const std::vector<Frame>& frames = view.threads[0].stack->frames;
  if (const auto call = call_without_gil(view.threads[0]); call && !is_free_threaded(view.process))
    sentences.push_back(fmt::format("It was in {} without the GIL.", call->function->function));
  if (view.python.collecting && view.python.gil_holder == view.threads[0].thread)
    sentences.emplace_back("It was in Python's garbage collector, or in code that the collector had called.");
  if (const Frame* caller = caller_of_callback(frames))
    sentences.push_back(fmt::format("It was in a callback from {} into Python.", describe(*caller)));
  if (const auto call = hook_in(frames)) sentences.push_back(describe(*call));
  if (const auto handler = std::ranges::find(frames, true, &Frame::signal_frame); handler != frames.end())
    sentences.emplace_back("It was in a signal handler.");
  return sentences;
}

}  // namespace tracegpu
