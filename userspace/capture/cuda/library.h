// Reads a libcuda or a libcudart, and the program that will load a libcuda.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/uprobes/sites.h"

namespace tracegpu {

// Whether a probe can have this row: one of probes::cuda_exports, or one of the last rows, in probes/cuda_records.h.
bool is_probe_row(std::uint32_t row);

// Those of each export in the tables that the file has. The driver's error log, if it is found, has the row
// TG_CUDA_ROW_OTHER_CALL.
ProbeSites find_probe_sites(int fd);
// The same, done with no privileges. Throws if the file cannot be read.
ProbeSites find_probe_sites(FileInspector& inspector, int place, std::uint64_t device);

struct SearchPaths {
  std::string rpath;
  std::string runpath;
};

SearchPaths search_paths_of(FileInspector& inspector, const std::string& program);
bool is_64_bit_elf(FileInspector& inspector, const std::string& path);

// The flags for a light core dump that this driver knows, with commas between them. It warns of any other on stderr.
std::string dump_flags_of(FileInspector& inspector, const std::string& driver);

}  // namespace tracegpu
