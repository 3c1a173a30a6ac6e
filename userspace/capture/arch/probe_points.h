// Chooses where a function can be probed without changing the job.
//
// A return probe replaces the return address, which breaks exceptions, cancellation, fibers and debuggers. A probe on
// most instructions makes the kernel step through a copy, in a mapping that the process then keeps for life and that
// CRIU refuses. So a probe is only on an instruction that the kernel emulates, and the code around it says where the
// arguments and the result are there. Each CPU's file says which instructions those are.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "bpf/probe_sites.h"

namespace tracegpu {

// Gives up to `size` bytes of the library from a virtual address, or none.
using ImageReader = std::function<std::string(std::uint64_t address, std::uint64_t size)>;

struct ProbedFunction {
  std::uint64_t address = 0;
  std::uint64_t size = 0;  // needed only for its result
  std::uint32_t row = 0;
  unsigned needed_arguments = 0;  // a bit for each position
  bool wants_result = false;      // which must be an int that is 0 for success
};

namespace arch {

// The sites by address. There are none if the function overwrites a needed argument before its first site. Its
// ways out are left out unless every return passes one, since a call that was seen to begin would seem never to end.
std::map<std::uint64_t, tg_probe_site> find_probe_points(const ImageReader& read, const ProbedFunction& function);

// The bytes with which the kernel replaces the start of a probed instruction.
std::string_view breakpoint();
// Whether an instruction that starts with these four bytes may be probed.
bool may_be_probed(std::uint32_t start);

}  // namespace arch
}  // namespace tracegpu
