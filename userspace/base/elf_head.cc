#include "base/elf_head.h"

#include <elf.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/bytes.h"
#include "base/text.h"

namespace tracegpu {
namespace {

std::string find_build_id(std::string_view notes) {
  const auto padded = [](std::uint64_t size) { return (size + 3) & ~3UL; };
  while (const auto note = read_at<Elf64_Nhdr>(notes, 0)) {
    const std::uint64_t content = sizeof(*note) + padded(note->n_namesz);
    if (content + note->n_descsz > notes.size()) break;
    if (note->n_type == NT_GNU_BUILD_ID && notes.substr(sizeof(*note)).starts_with("GNU")) {
      return hex_bytes(notes.substr(content, note->n_descsz));
    }
    notes.remove_prefix(std::min<std::uint64_t>(notes.size(), content + padded(note->n_descsz)));
  }
  return {};
}

}  // namespace

ElfHead parse_elf_head(std::string_view bytes) {
  ElfHead head;
  const auto file = read_at<Elf64_Ehdr>(bytes, 0);
  if (!file || !bytes.starts_with(ELFMAG) || file->e_ident[EI_CLASS] != ELFCLASS64) return head;
  std::optional<std::uint64_t> base;
  std::optional<std::uint64_t> code;
  for (std::uint64_t i = 0; i < file->e_phnum; i++) {
    const auto segment = read_at<Elf64_Phdr>(bytes, file->e_phoff + i * sizeof(Elf64_Phdr));
    if (!segment) break;
    if (segment->p_type == PT_LOAD && !base) base = segment->p_vaddr - segment->p_offset;
    if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) != 0 && !code) code = segment->p_vaddr;
    if (segment->p_type == PT_NOTE && head.build_id.empty() && segment->p_offset < bytes.size()) {
      head.build_id = find_build_id(bytes.substr(segment->p_offset, segment->p_filesz));
    }
  }
  if (base && code) head.code_offset = *code - *base;
  return head;
}

ElfHead read_elf_head(int fd) {
  std::array<char, 4096> bytes;
  const ssize_t size = pread(fd, bytes.data(), bytes.size(), 0);
  return size > 0 ? parse_elf_head({bytes.data(), static_cast<std::size_t>(size)}) : ElfHead{};
}

bool is_gpu_dump(int fd) {
  Elf64_Ehdr header{};
  return pread(fd, &header, sizeof(header), 0) > 0 && std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         header.e_type == ET_CORE && header.e_machine == EM_CUDA;
}

}  // namespace tracegpu
