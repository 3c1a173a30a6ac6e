// The fault was inside malloc or free, which follow pointers that they keep beside the program's data.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict crash_in_allocator(const Case& it) {
  if (it.fault == nullptr || it.incident.signal() != SIGSEGV || it.frames.empty()) return std::nullopt;
  const Frame* entry = nullptr;
  for (const Frame& frame : it.frames) {
    if (frame.module != it.frames[0].module || (!frame.is(Role::c_library) && !frame.is(Role::allocator))) break;
    if (starts_with_any(frame.function,
                        {"malloc", "calloc", "realloc", "free", "cfree", "posix_memalign", "aligned_alloc",
                         "_int_malloc", "_int_free", "__libc_malloc", "__libc_free", "tc_", "operator "}) &&
        !starts_with_any(frame.function, {"freeaddrinfo", "freeifaddrs", "freelocale"})) {
      entry = &frame;
    }
  }
  if (entry == nullptr) return std::nullopt;
  // free reads the header of the block that it is given before anything else.
  const bool releases = entry->function.find("free") != std::string::npos || entry->function == "realloc";
  const bool bad_argument =
      releases && std::all_of(it.frames.data(), entry, [](const Frame& frame) { return frame.inlined; });
  const Frame* site = site_of(it.threads[0]);
  const std::string where =
      fmt::format("It faulted in {}{}.", entry->function, site != nullptr ? ", under " + describe(*site) : "");
  return Finding{
      .id = "crash-in-allocator",
      .confidence = Confidence::likely,
      .summary = bad_argument
                     ? "it freed an invalid pointer: one that malloc had not given out, that was already freed, or "
                       "that had been overwritten"
                     : "the heap had been corrupted earlier, by an overflow or a write to freed memory",
      .evidence = {bad_argument ? where : where + " The damage was done before, so that code may be innocent."},
      .advice = "run under AddressSanitizer or valgrind, or with MALLOC_CHECK_=3, to stop where the damage is done.",
      .explains = {"null-pointer", "corrupt-pointer", "out-of-bounds", "no-access-mapping"}};
}

}  // namespace tracegpu::rules
