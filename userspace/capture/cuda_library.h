// Reads a libcuda, and the program that will load one. The files are the job's and we are root, so this makes a few
// bounded reads and hands nothing to libelf.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/handles.h"

namespace tracegpu {

struct ProbeSite {
  std::uint64_t offset = 0;  // in the file
  std::uint32_t row = 0;     // of probes::cuda_exports
};

// Opens no device and waits for no FIFO.
Fd open_regular_file(const std::string& path);
bool is_64_bit_elf(int fd);

// One for each export in the table that the file has.
std::vector<ProbeSite> find_probe_sites(int fd);

struct SearchPaths {
  std::string rpath;
  std::string runpath;
};

SearchPaths search_paths_of(int fd);

}  // namespace tracegpu
