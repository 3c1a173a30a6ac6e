// What the first bytes of an ELF file say of it. libelf needs the whole file, and a process's memory holds only these.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tracegpu {

struct ElfHead {
  std::string build_id;           // in hex; empty if it is not in these bytes
  std::uint64_t code_offset = 0;  // from the head to the first executable segment, once loaded
};

ElfHead parse_elf_head(std::string_view bytes);
ElfHead read_elf_head(int fd);

// Whether the file starts as the core dumps of NVIDIA's driver do.
bool is_gpu_dump(int fd);

}  // namespace tracegpu
