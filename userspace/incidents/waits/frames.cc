#include "incidents/waits/frames.h"

#include <algorithm>

namespace tracegpu {
namespace {

bool is_python_code(const Frame& frame) { return frame.kind == FrameKind::python && !frame.file.empty(); }

std::span<const Frame> inside_users_code(const Stack& stack) {
  return {stack.frames.begin(), std::ranges::find_if(stack.frames, is_users_python)};
}

// The function of a library that the user's code called, or null.
const Frame* library_call(const Stack& stack) {
  const Frame* call = nullptr;
  for (const Frame& frame : inside_users_code(stack)) {
    if (is_python_code(frame) && (call == nullptr || !frame.is(Role::decorator))) call = &frame;
  }
  return call;
}

// From 3.11 the name of a method includes its class. MPI and NCCL give each call a second name for profilers.
std::string call_name(const Frame& frame) {
  const std::string_view name = frame.function;
  if (const std::string_view given = frame.known_roles().name; !given.empty()) return std::string(given);
  if (frame.kind == FrameKind::python) return std::string(name.substr(name.rfind('.') + 1));
  return std::string(name.substr(name.starts_with("PMPI_") || name.starts_with("pnccl") ? 1 : 0));
}

// Python's own modules only pass on a call that its frames show better.
std::vector<const Frame*> telling_native_frames(const Waiter& waiter) {
  std::vector<const Frame*> frames = own_native_frames(*waiter.stack);
  // A thread that spins is at another place in the driver at each sample.
  std::erase_if(frames, [&](const Frame* frame) { return waiter.on_gpu && frame->is(Role::gpu_library); });
  if (innermost_python(*waiter.stack) == nullptr) return frames;
  const WaitKind kind = waiter.wait().kind;
  const bool native_wait =
      kind == WaitKind::mutex || kind == WaitKind::futex || kind == WaitKind::gil || kind == WaitKind::none;
  std::erase_if(frames,
                [&](const Frame* frame) { return waiter.collective || (!native_wait && frame->is(Role::extension)); });
  return frames;
}

}  // namespace

std::vector<const Frame*> users_frames(const Stack& stack) {
  std::vector<const Frame*> frames;
  for (const Frame& frame : stack.frames) {
    if (frame.is(Role::worker_start)) break;
    if (is_users_python(frame)) frames.push_back(&frame);
  }
  return frames;
}

std::vector<const Frame*> own_native_frames(const Stack& stack) {
  std::vector<const Frame*> frames;
  for (const Frame& frame : stack.frames) {
    if (frame.kind == FrameKind::python) break;
    const bool interpreters = frame.kind == FrameKind::interpreter || (stack.python && frame.is(Role::interpreter));
    if (!interpreters && !is_runtime(frame) && !frame.module.empty() && frame.function != "_start")
      frames.push_back(&frame);
  }
  return frames;
}

const Frame* innermost_python(const Stack& stack) {
  const auto found = std::ranges::find_if(stack.frames, is_python_code);
  return found != stack.frames.end() ? &*found : nullptr;
}

std::vector<const Frame*> frames_to_collective(const Stack& stack) {
  std::vector<const Frame*> frames;
  for (const Frame& frame : inside_users_code(stack)) {
    if (frame.is(Role::collective)) {
      frames.clear();
    } else if (is_python_code(frame) && !frame.is(Role::decorator)) {
      frames.push_back(&frame);
    }
  }
  return frames;
}

const Frame* in_call(const Stack& stack, Role role) { return find_frame(inside_users_code(stack), role); }

std::optional<Collective> collective_in(const Stack& stack) {
  std::optional<Collective> found;
  bool waits_for_work = false;
  // The outermost call is the one that the user made.
  for (const Frame& frame : inside_users_code(stack)) {
    if (frame.is(Role::no_collective)) {
      found.reset();
    } else if (frame.is(Role::decorator) || (frame.is(Role::gradients) && found)) {
      continue;
    } else if (frame.is(Role::collective) || (waits_for_work && frame.is(Role::collective_caller))) {
      found = {call_name(frame), frame.is(Role::gradients)};
    }
    waits_for_work = waits_for_work || frame.is(Role::collective_work);
  }
  return !found && waits_for_work ? Collective{} : found;
}

bool waits_busily(const Stack& stack) {
  const auto own = own_native_frames(stack);
  return !own.empty() && own.front()->is(Role::busy_waits);
}

std::optional<std::string> gpu_wait_in(const Stack& stack) {
  const auto own = own_native_frames(stack);
  // The driver's own threads have no caller.
  const bool called = innermost_python(stack) != nullptr ||
                      std::ranges::any_of(own, [](const Frame* frame) { return !frame->is(Role::gpu_driver); });
  std::optional<std::string> call;
  if (!own.empty() && own.front()->is(Role::gpu_driver) && called) call.emplace();
  for (const Frame* frame : own) {
    if (frame->is(Role::gpu_wait)) call = frame->function;
  }
  return call;
}

const Frame* own_frame_of(const Waiter& waiter) {
  const auto native = telling_native_frames(waiter);
  const auto users = users_frames(*waiter.stack);
  const auto with_source =
      std::ranges::find_if(native, [](const Frame* frame) { return frame->line > 0 && !frame->is(Role::installed); });
  if (with_source != native.end()) return *with_source;
  if (!users.empty()) return users.front();
  const Frame* python = innermost_python(*waiter.stack);
  return python != nullptr ? python : native.empty() ? nullptr : native.front();
}

std::vector<const Frame*> telling_frames(const Waiter& waiter, std::size_t depth) {
  std::vector<const Frame*> frames = telling_native_frames(waiter);
  std::vector<const Frame*> users = users_frames(*waiter.stack);
  // Frames with no name say nothing beyond the library that the first of them is in.
  const auto is_nameless = [](const Frame* frame) { return frame->function.empty(); };
  if (std::ranges::all_of(frames, is_nameless)) {
    frames.resize(std::min<std::size_t>(frames.size(), 1));
  } else {
    std::erase_if(frames, is_nameless);
  }
  // Between a library's innermost function and the first frame with a source line, nothing is the user's.
  const auto with_source = std::ranges::find_if(frames, [](const Frame* frame) { return frame->line > 0; });
  if (with_source != frames.end() && with_source != frames.begin())
    frames.erase(frames.begin() + (waiter.collective ? 0 : 1), with_source);
  // Of a library with no source, the innermost function and the one that was called say most.
  if (frames.size() > 2 && frames.front()->line == 0) frames.erase(frames.begin() + 1, frames.end() - 1);
  frames.resize(std::min(frames.size(), depth));
  const Frame* call = users.empty()       ? innermost_python(*waiter.stack)
                      : waiter.collective ? nullptr
                                          : library_call(*waiter.stack);
  if (call != nullptr) frames.push_back(call);
  if (users.size() > 1 && users.back()->function == "<module>") users.pop_back();
  users.resize(std::min(users.size(), depth));
  frames.insert(frames.end(), users.begin(), users.end());
  return frames;
}

std::size_t hash_of(std::span<const Frame* const> frames) {
  std::size_t hash = 0;
  for (const Frame* frame : frames)
    hash = (hash * 31 + std::hash<std::string>()(frame->function)) * 31 + static_cast<std::size_t>(frame->line);
  return hash;
}

}  // namespace tracegpu
