// The size of this host's address space.
#pragma once

#include <sys/auxv.h>

#include <bit>
#include <cstdint>

namespace tracegpu {

// The bits that a user address may have set. The kernel puts a program's name at the very top of its address space.
inline std::uint64_t user_address_mask() { return std::bit_ceil(getauxval(AT_EXECFN)) - 1; }

}  // namespace tracegpu
