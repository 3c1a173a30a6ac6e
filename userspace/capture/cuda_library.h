// Reads a libcuda, and the program that will load one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/file_inspector.h"

namespace tracegpu {

struct ProbeSite {
  std::uint64_t offset = 0;  // in the file
  std::uint32_t row = 0;     // of probes::cuda_exports
};

// One for each export in the table that the file has.
std::vector<ProbeSite> find_probe_sites(int fd);
// The same, done with no privileges. Throws if the file cannot be read.
std::vector<ProbeSite> find_probe_sites(FileInspector& inspector, int place, std::uint64_t device);

struct SearchPaths {
  std::string rpath;
  std::string runpath;
};

SearchPaths search_paths_of(FileInspector& inspector, const std::string& program);
bool is_64_bit_elf(FileInspector& inspector, const std::string& path);

}  // namespace tracegpu
