// The instructions of a file that are to be probed.
#pragma once

#include <vector>

#include "capture/arch/probe_points.h"
#include "capture/code/file_inspector.h"

namespace tracegpu {

class ElfFile;

struct ProbeSite : tg_probe_site {
  std::uint32_t first_bytes = 0;  // of the instruction
  std::uint64_t offset = 0;       // in the file
};

using ProbeSites = std::vector<ProbeSite>;

// A function that has no place for a probe is left out, and so is one that is another name for an earlier one.
ProbeSites sites_of(const ElfFile& file, const std::vector<ProbedFunction>& functions);

// The same sites, as they would be if no function's result were wanted.
ProbeSites without_ways_out(ProbeSites sites);

// Sites leave the inspector's child as bytes. The result of the second is as untrusted as the file.
std::string sites_as_bytes(const ProbeSites& sites);
ProbeSites sites_in(std::string_view bytes);
// `parser` gives such bytes. Throws if the file cannot be read.
ProbeSites parse_sites(FileInspector& inspector, FileInspector::Parser parser, int place, std::uint64_t device);

}  // namespace tracegpu
