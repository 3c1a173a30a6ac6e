// Where a faulting address came from: a pointer, and what was added to it. What lies at the address is often an
// innocent neighbour, so the rules blame that only when the pointer itself pointed there.
#pragma once

#include "diagnose/arch/cpu.h"
#include "incidents/incident_view.h"

namespace tracegpu {

struct AddressOrigin {
  arch::Access access;
  Address address{};  // the CPU's own word if it gave one
  Address pointer{};
  std::optional<std::int64_t> index;  // in elements of `access.scale` bytes
  const Mapping* home = nullptr;      // the readable memory that held the pointer
  bool in_copy = false;               // the pointer is the start of a buffer in memcpy, memset or the like
  bool is_canonical = true;           // of the pointer

  std::int64_t offset() const { return static_cast<std::int64_t>(address - pointer); }
};

// None unless the CPU faulted on an access or a branch that can be decoded.
std::optional<AddressOrigin> origin_of_address(const IncidentView& view);

// Null unless the process could read there when it failed.
const Mapping* readable_at(const IncidentView& view, Address address);
// The readable memory around an address that has no gap in it, followed no further than to `towards`.
Range unbroken_memory(const IncidentView& view, Address address, Address towards);

// "The instruction is `inc [r11+rcx*8]`. The address is 0x2f437000, a pointer into [heap] (...), plus 8 times 17."
std::string describe(const AddressOrigin& origin);

// Of the host that the recording is from.
std::uint64_t page_size_of(const IncidentView& view);

}  // namespace tracegpu
