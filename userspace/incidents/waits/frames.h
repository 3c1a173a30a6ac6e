// What a waiting thread's stack says: whose code it is in, and which kind of call.
#pragma once

#include "incidents/waits/waiter.h"

namespace tracegpu {

// The user's own Python frames, innermost first. Those that a forked worker has from its parent are left out.
std::vector<const Frame*> users_frames(const Stack& stack);
// The native frames inside the innermost Python one that are neither the runtime's nor the interpreter's.
std::vector<const Frame*> own_native_frames(const Stack& stack);
const Frame* innermost_python(const Stack& stack);
// The Python frames of libraries between the user's code and the collective that it has led to, innermost first.
std::vector<const Frame*> frames_to_collective(const Stack& stack);

// The innermost frame with this role that lies inside all of the user's Python frames, or null.
const Frame* in_call(const Stack& stack, Role role);
inline bool runs(const Stack& stack, Role role) { return find_frame(stack.frames, role) != nullptr; }

std::optional<Collective> collective_in(const Stack& stack);
// Whether its innermost library is one that waits without sleeping.
bool waits_busily(const Stack& stack);
// None unless the thread has called into the CUDA driver. The name of the call is empty if the stack does not show it.
std::optional<std::string> gpu_wait_in(const Stack& stack);

// The few frames that say where a thread stands, innermost first, with at most `depth` of the user's.
std::vector<const Frame*> telling_frames(const Waiter& waiter, std::size_t depth = 2);
// The innermost frame that is the user's, or failing that the nearest thing to one. Null if there is no stack.
const Frame* own_frame_of(const Waiter& waiter);
// Equal for frames that stand at the same lines, in any process.
std::size_t hash_of(std::span<const Frame* const> frames);

}  // namespace tracegpu
