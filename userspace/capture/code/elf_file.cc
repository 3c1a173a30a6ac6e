#include "capture/code/elf_file.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace tracegpu {

ElfFile::ElfFile(int fd) : fd_(fd) {
  elf_version(EV_CURRENT);
  // A mapping would raise SIGBUS if the job cut the file short meanwhile.
  elf_.reset(elf_begin(fd, ELF_C_READ, nullptr));
  if (elf_ && gelf_getclass(elf_.get()) != ELFCLASS64) elf_.reset();
  if (!elf_) return;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment) != nullptr; i++) {
    if (segment.p_type == PT_LOAD) segments_.push_back(segment);
  }
  for (Section section; (section.handle = elf_nextscn(elf_.get(), section.handle)) != nullptr;) {
    if (gelf_getshdr(section.handle, &section.header) != nullptr) sections_.push_back(section);
  }
}

const ElfFile::Section* ElfFile::section_of_type(std::uint32_t type) const {
  const auto found = std::ranges::find_if(sections_, [&](const Section& each) { return each.header.sh_type == type; });
  return found == sections_.end() ? nullptr : &*found;
}

void ElfFile::for_each_export(const SymbolVisitor& visit) const {
  for_each_symbol(SHT_DYNSYM, [&](std::string_view name, const GElf_Sym& symbol) {
    if (symbol.st_shndx != SHN_UNDEF) visit(name, symbol);
  });
}

void ElfFile::for_each_symbol(std::uint32_t table_type, const SymbolVisitor& visit) const {
  const Section* table = section_of_type(table_type);
  Elf_Data* data = table != nullptr ? elf_getdata(table->handle, nullptr) : nullptr;
  GElf_Sym symbol;
  for (int i = 0; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; i++) {
    const char* name = elf_strptr(elf_.get(), table->header.sh_link, symbol.st_name);
    if (name != nullptr) visit(name, symbol);
  }
}

std::string ElfFile::dynamic_string(std::int64_t tag) const {
  const Section* table = section_of_type(SHT_DYNAMIC);
  Elf_Data* data = table != nullptr ? elf_getdata(table->handle, nullptr) : nullptr;
  GElf_Dyn entry;
  for (int i = 0; data != nullptr && gelf_getdyn(data, i, &entry) != nullptr; i++) {
    const char* text = entry.d_tag == tag ? elf_strptr(elf_.get(), table->header.sh_link, entry.d_un.d_val) : nullptr;
    if (text != nullptr) return text;
  }
  return {};
}

std::string ElfFile::bytes_at(std::uint64_t address, std::uint64_t size) const {
  for (const GElf_Phdr& segment : segments_) {
    const std::uint64_t into = address - segment.p_vaddr;
    if (into >= segment.p_filesz) continue;
    std::string bytes(std::min(size, segment.p_filesz - into), '\0');
    const ssize_t read = pread(fd_, bytes.data(), bytes.size(), static_cast<off_t>(segment.p_offset + into));
    bytes.resize(std::max<ssize_t>(read, 0));
    return bytes;
  }
  return {};
}

std::map<std::uint64_t, std::string> ElfFile::relocated_data() const {
  constexpr std::uint64_t most_bytes = 64 << 20;
  std::map<std::uint64_t, std::string> data;
  for (const GElf_Phdr& segment : segments_) {
    if ((segment.p_flags & PF_W) != 0 && data.size() < 4) data[segment.p_vaddr] = bytes_at(segment.p_vaddr, most_bytes);
  }
  for (const auto& [handle, section] : sections_) {
    const Elf_Data* table = section.sh_type == SHT_RELA ? elf_getdata(handle, nullptr) : nullptr;
    if (table == nullptr || table->d_buf == nullptr) continue;
    for (const Elf64_Rela& each :
         std::span(static_cast<Elf64_Rela*>(table->d_buf), table->d_size / sizeof(Elf64_Rela))) {
      // One that names no symbol adds the file's base to its addend.
      if (ELF64_R_SYM(each.r_info) != 0) continue;
      for (auto& [start, bytes] : data) {
        if (each.r_offset >= start && each.r_offset - start < bytes.size() &&
            bytes.size() - (each.r_offset - start) >= sizeof(each.r_addend))
          std::memcpy(&bytes[each.r_offset - start], &each.r_addend, sizeof(each.r_addend));
      }
    }
  }
  return data;
}

std::array<std::uint64_t, 3> ElfFile::extents() const {
  std::uint64_t start_of_code = ~0UL, end_of_code = 0, end_of_data = 0;
  for (const GElf_Phdr& segment : segments_) {
    end_of_data = std::max(end_of_data, segment.p_vaddr + segment.p_filesz);
    if ((segment.p_flags & PF_X) == 0) continue;
    start_of_code = std::min(start_of_code, segment.p_vaddr);
    end_of_code = std::max(end_of_code, segment.p_vaddr + segment.p_filesz);
  }
  return {start_of_code, end_of_code, end_of_data};
}

std::optional<std::uint64_t> ElfFile::offset_of_code(std::uint64_t address) const {
  for (const auto& [handle, section] : sections_) {
    const bool is_code = section.sh_type == SHT_PROGBITS && (section.sh_flags & SHF_EXECINSTR) != 0;
    if (is_code && address - section.sh_addr < section.sh_size) return section.sh_offset + (address - section.sh_addr);
  }
  return std::nullopt;
}

std::uint64_t ElfFile::code_address_less_offset() const {
  const auto code = std::ranges::find_if(segments_, [](const GElf_Phdr& each) { return (each.p_flags & PF_X) != 0; });
  return code == segments_.end() ? 0 : code->p_vaddr - code->p_offset;
}

bool ElfFile::has_constant(std::string_view text) const {
  const std::string wanted = std::string(text) + '\0';
  return std::ranges::any_of(sections_, [&](const Section& section) {
    const bool is_constant = section.header.sh_type == SHT_PROGBITS &&
                             (section.header.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC;
    const Elf_Data* data = is_constant ? elf_getdata(section.handle, nullptr) : nullptr;
    return data != nullptr && memmem(data->d_buf, data->d_size, wanted.data(), wanted.size()) != nullptr;
  });
}

}  // namespace tracegpu
