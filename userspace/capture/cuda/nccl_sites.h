// Finds NCCL's functions in a library.
#pragma once

#include "capture/uprobes/sites.h"

namespace tracegpu {

// Whether a mapping of code with this path may hold NCCL. PyTorch can have it linked into libtorch_cuda.
bool may_hold_nccl(std::string_view path);

// Their rows are those of tg_nccl_exports. There are none unless the file has NCCL in it and has kept its symbols.
ProbeSites find_nccl_sites(int fd);
// The same, done with no privileges. Throws if the file cannot be read.
ProbeSites find_nccl_sites(FileInspector& inspector, int place, std::uint64_t device);

// For a file that has no sites: why it may have NCCL in it all the same. Empty if it has none.
std::string why_no_nccl_sites(FileInspector& inspector, int place, std::uint64_t device, std::string_view path);

}  // namespace tracegpu
