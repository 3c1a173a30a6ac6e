// Chooses the frames of a stack that a report shows. The user's own code is always among them, and each gap is marked.
#pragma once

#include "timeline/stack.h"

namespace tracegpu {

// One frame, a run of equal ones, or a remark about frames that are left out.
struct StackRow {
  enum Source { interpreter, runtime, library, own_native, framework, own_python };

  std::string name;
  std::string place;  // empty for a remark
  std::size_t frames = 1;
  Source source = library;
  const Frame* frame = nullptr;  // null for a remark

  bool is_own() const { return frame != nullptr && (source == own_native || source == own_python); }
};

std::vector<StackRow> every_frame(const Stack& stack);
// About `most` rows. A frame that `cited` names stays, even beyond that.
std::vector<StackRow> folded_frames(const Stack& stack, std::size_t most, std::string_view cited);

// Leaves out the frames inside the CUDA driver and the recorder, which say only how the call was seen.
Stack from_the_cuda_call(Stack stack);

// The innermost frame of the user's own native code that has a line of source, or null.
const Frame* users_native_line(const Stack& stack);

}  // namespace tracegpu
