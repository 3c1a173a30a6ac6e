// Stacks as they are shown and saved.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "knowledge/knowledge.h"
#include "timeline/cuda/gpu_fault.h"

namespace tracegpu {

enum class FrameKind {
  native,
  interpreter,  // native too, in the Python interpreter's own code
  python,       // with neither function nor file, it marks a gap, which its note explains
};

enum class OffsetKind {
  address,  // as the module's own headers give it, which is what addr2line takes
  file,     // in bytes from the start of the file, because that could not be read to find the address
};

struct PythonState {
  bool holds_gil = false;
  bool waits_for_gil = false;
  bool collecting = false;  // some thread is collecting garbage
  bool finalizing = false;
};

// Unknown strings are empty.
struct Frame {
  Address address{};  // the pc, or in a caller the return address
  std::string function;
  std::string module;
  std::string build_id;
  std::optional<Address> offset;  // in its module; `offset_kind` says how it is counted
  std::string file;
  int line = 0;
  bool inlined = false;       // into the next frame
  bool signal_frame = false;  // the frames before this one are a handler's; the next one was interrupted
  std::string note;           // why it has no name, or what else is odd about it
  FrameKind kind = FrameKind::native;
  std::optional<OffsetKind> offset_kind;  // none in a recording from before this was saved
  // These are set where the stack crosses from one library to another.
  bool also_defined_by_caller = false;  // the next frame's file exports this very function too
  std::string string_abi;               // which std::string its file was built for, if it uses one

  std::optional<Roles> roles;  // set by `classify`, and never saved

  Roles known_roles() const;
  bool is(Role role) const { return known_roles().has(role); }
};

struct Stack {
  std::vector<Frame> frames;  // innermost first
  std::string cut;            // why it stops short of the outermost frame
  std::optional<PythonState> python;
  std::shared_ptr<const GpuFault> gpu;  // if it was read from a GPU core dump, and that shows a fault
};

// Looks each frame up in the tables once, and applies what only the whole stack shows.
void classify(Stack& stack);
// The innermost with this role, or null.
const Frame* find_frame(std::span<const Frame> frames, Role role);

// Code of the C or C++ runtime, or of the dynamic linker.
inline bool is_runtime(const Frame& frame) { return frame.is(Role::runtime); }
// Python code of the standard library or of an installed package, or code that one of them generated.
inline bool is_framework(const Frame& frame) { return frame.kind == FrameKind::python && frame.is(Role::installed); }
inline bool is_users_python(const Frame& frame) {
  return frame.kind == FrameKind::python && !frame.file.empty() && !frame.is(Role::installed);
}
// The innermost frame of the user's own Python code, or null.
const Frame* users_line(std::span<const Frame> frames);

// The innermost frame that belongs to the program, and not to the C or C++ runtime or the interpreter that it called.
// Of Python frames, the user's own is preferred. Null if there is no frame at all.
const Frame* call_site(const Stack& stack);

// The shortest run of frames that starts at `start` and comes at least three times in a row; else one frame, once.
struct Repetition {
  std::size_t length = 1;
  std::size_t times = 1;
};
Repetition repetition_at(const std::vector<Frame>& frames, std::size_t start);

// "train.cc:21", or else "libc.so.6+0x8abd7", or else the address.
std::string place_of(const Frame& frame);
// A long name without its template arguments.
std::string short_name(const Frame& frame);
// "grow (pool.cc:12)".
std::string describe(const Frame& frame);

enum class StackId : std::uint64_t {};

struct RawStack;

// Stacks are unwound only when an incident needs them, so an event names its stack and a later event gives the frames.
struct StackRef {
  StackId id{};
  std::shared_ptr<const RawStack> raw;  // null in a recording
};

}  // namespace tracegpu
