// An event on its way from a source to the timeline.
#pragma once

#include <memory>
#include <memory_resource>

#include "timeline/events.h"
#include "timeline/raw_stack.h"

namespace tracegpu {

// What tells one message with descriptors from another. It holds kernel addresses and payload, and is never stored.
struct MessageMark {
  std::uint64_t sending_socket = 0;
  std::uint64_t buffer = 0;  // 0 at a sender that did not find its message in the queue
  std::uint64_t payload = 0;
  std::uint32_t payload_size = 0;
  std::pmr::vector<std::uint64_t> files;  // empty if some were lost
  Time last_loss;
  Time offered;       // to the receiver, which still held the buffer then
  bool late = false;  // sent before the thread's last send was recorded
};

struct Captured {
  Event event;
  // The event's stack, if it has one. It gets its code map once the events before it are in order.
  std::shared_ptr<RawStack> stack;
  std::uint64_t device = 0;  // of a mapped file
  // The thread pointer, in an event from CUPTI: its tid is that of the job's own pid namespace.
  std::optional<Address> cupti_thread;
  std::shared_ptr<const MessageMark> message;
  std::shared_ptr<const CodeFile> file;  // of a mapping of code, once the tracker has opened it
  std::shared_ptr<const Fd> place;       // of that file, if it could be opened
  std::vector<Address> unread_texts;     // of an abort: where its stack pointed to memory that was not mapped in
};

// The memory whose files the process no longer maps after this event. Mostly it is empty.
inline Range range_let_go(const Event& event) {
  if (const auto* unmapped = std::get_if<Unmapped>(&event.what);
      unmapped != nullptr && unmapped->how == Removal::munmap)
    return unmapped->range;
  const bool ends =
      std::holds_alternative<ProcessExited>(event.what) || std::holds_alternative<MemoryCleared>(event.what);
  return ends ? Range{Address{}, Address{~std::uint64_t{}}} : Range{};
}

// Whether it is time to read what may explain a failure, while its process can still be reached.
inline bool shows_a_failure(const Event& event) {
  if (const auto* seen = std::get_if<ExceptionSeen>(&event.what)) return seen->occasion != Occasion::handled;
  return std::holds_alternative<Limits>(event.what);  // which are read as a process dies
}

}  // namespace tracegpu
