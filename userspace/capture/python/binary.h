// What an ELF file says of the CPython interpreter in it.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "bpf/records.h"
#include "capture/python/sites.h"

namespace tracegpu {

// Addresses are the file's own.
struct PythonBinary {
  std::string version;
  std::string why_unreadable;  // empty if its stacks can be read
  tg_python_layout layout{};
  std::uint64_t runtime = 0;
  std::uint64_t code_type = 0;
  std::uint64_t code_address_less_offset = 0;  // of its executable segment
  ProbeSites sites;
  std::array<std::uint64_t, 3> extents{};  // as ElfFile gives them
};

// None if the file holds no interpreter. It reads only the dynamic symbols, which a stripped file has too.
std::optional<PythonBinary> inspect_python(int fd);

// The same, as bytes that can leave the child that parses, and back.
std::string describe_python(int fd);
std::optional<PythonBinary> described_python(std::string_view description);

}  // namespace tracegpu
