// The dynamic symbols and the loaded bytes of an ELF file, read with libelf.
#pragma once

#include <gelf.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <array>
#include <map>
#include "base/handles.h"

namespace tracegpu {

// The job chose the file, so this is used only in FileInspector's child. What is not a 64-bit ELF file reads as empty.
// Addresses are the file's own.
class ElfFile {
 public:
  // The descriptor must outlive this.
  explicit ElfFile(int fd);

  explicit operator bool() const { return elf_ != nullptr; }

  using SymbolVisitor = std::function<void(std::string_view name, const GElf_Sym& symbol)>;
  // Visits each dynamic symbol that the file defines. A stripped file has these too.
  void for_each_export(const SymbolVisitor& visit) const;
  // Visits each symbol of SHT_DYNSYM or of SHT_SYMTAB, defined or not.
  void for_each_symbol(std::uint32_t table_type, const SymbolVisitor& visit) const;
  // The string of a dynamic entry such as DT_RUNPATH, or nothing.
  std::string dynamic_string(std::int64_t tag) const;

  // Whether a section of constants has this C string.
  bool has_constant(std::string_view text) const;

  // As many of these bytes as the file holds.
  std::string bytes_at(std::uint64_t address, std::uint64_t size) const;
  // The writable segments by address, with the pointers that the dynamic linker would set if the file were loaded at 0.
  std::map<std::uint64_t, std::string> relocated_data() const;
  // The start and the end of its code, and the end of its data, as the kernel works them out at an exec.
  std::array<std::uint64_t, 3> extents() const;
  // Where in the file an address is, if it is in a section of code.
  std::optional<std::uint64_t> offset_of_code(std::uint64_t address) const;
  // What to add to an offset in the first executable segment to get its address.
  std::uint64_t code_address_less_offset() const;

 private:
  struct Section {
    Elf_Scn* handle = nullptr;
    GElf_Shdr header{};
  };

  const Section* section_of_type(std::uint32_t type) const;

  int fd_;
  Owned<Elf, elf_end> elf_;
  std::vector<GElf_Phdr> segments_;  // the loaded ones
  std::vector<Section> sections_;
};

}  // namespace tracegpu
