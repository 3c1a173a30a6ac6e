#include "capture/snapshot/stack_words.h"

#include "base/bytes.h"
#include "base/text.h"
#include "timeline/raw_stack.h"

namespace tracegpu {
namespace {

// None if the address is not in code, or is in the C runtime's. Otherwise whether that code waits by spinning.
std::optional<bool> is_busy_code(const RawStack& raw, Address address) {
  const auto after = raw.code->upper_bound(address);
  const CodeRange* code = after != raw.code->begin() ? &std::prev(after)->second : nullptr;
  if (code == nullptr || address >= code->end || !code->file) return std::nullopt;
  const Roles roles = roles_of_native({}, base_name(code->file->path), {});
  return roles.has(Role::runtime) ? std::nullopt : std::optional(roles.has(Role::busy_waits));
}

// The innermost word of the stack, below `limit`, that points into code and passes the test. A word may be stale.
template <class Test>
std::optional<std::uint64_t> find_word(const Snapshot& snapshot, std::uint64_t limit, Test test) {
  const RawStack* raw = snapshot.stack.raw.get();
  if (raw == nullptr || !raw->code || raw->memory.empty()) return std::nullopt;
  const MemoryCopy& top = raw->memory.front();
  for (std::uint64_t at = 0; number(top.start) + at < limit && at < top.bytes.size(); at += sizeof(Address)) {
    const auto busy = is_busy_code(*raw, read_at<Address>(top.bytes, at).value_or(Address{}));
    if (busy && test(*busy)) return number(top.start) + at;
  }
  return std::nullopt;
}

}  // namespace

bool is_in_busy_wait(const Snapshot& snapshot) {
  // The frames of usleep, poll and clock_gettime are smaller than this.
  constexpr std::uint64_t runtimes_frames = 256;
  const RawStack* raw = snapshot.stack.raw.get();
  if (raw == nullptr || !raw->code) return false;
  if (const auto busy = is_busy_code(*raw, snapshot.pc)) return *busy;
  return find_word(snapshot, number(snapshot.sp) + runtimes_frames, [](bool busy) { return busy; }).has_value();
}

std::uint64_t start_of_callers_frames(const Snapshot& snapshot, std::uint64_t limit) {
  return find_word(snapshot, limit, [](bool busy) { return !busy; }).value_or(limit);
}

}  // namespace tracegpu
