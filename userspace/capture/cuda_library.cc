#include "capture/cuda_library.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/bytes.h"
#include "probes/cuda_calls.h"

namespace tracegpu {
namespace {

std::string read_part(int fd, std::uint64_t offset, std::uint64_t size) {
  constexpr std::uint64_t most = 4 << 20;
  std::string bytes(std::min(size, most), '\0');
  bytes.resize(std::max<ssize_t>(pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)), 0));
  return bytes;
}

template <class Entry>
std::vector<Entry> read_table(int fd, std::uint64_t offset, std::uint64_t size) {
  const std::string bytes = read_part(fd, offset, size);
  std::vector<Entry> entries;
  while (const auto entry = read_at<Entry>(bytes, entries.size() * sizeof(Entry))) entries.push_back(*entry);
  return entries;
}

// A section of entries, with the strings that they name.
template <class Entry>
struct Table {
  std::vector<Elf64_Shdr> sections;
  std::vector<Entry> entries;
  std::string strings;

  Table(int fd, std::uint32_t type) {
    if (!is_64_bit_elf(fd)) return;
    const auto header = read_at<Elf64_Ehdr>(read_part(fd, 0, sizeof(Elf64_Ehdr)), 0).value_or(Elf64_Ehdr{});
    sections = read_table<Elf64_Shdr>(fd, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto table = std::ranges::find(sections, type, &Elf64_Shdr::sh_type);
    if (table == sections.end() || table->sh_link >= sections.size()) return;
    entries = read_table<Entry>(fd, table->sh_offset, table->sh_size);
    strings = read_part(fd, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  }

  const char* string_at(std::uint64_t offset) const { return offset < strings.size() ? &strings[offset] : ""; }
};

// Driver 595 begins each export with `cmpl $imm, flag(%rip); je; push %rbp`. The kernel has to single-step the compare,
// but emulates the push, where the registers and the stack are still as at the entry. The jump is taken only once the
// driver has shut down.
std::uint64_t cheapest_offset(std::string_view code) {
  constexpr std::size_t compare = 10;
  if (code.size() <= compare + 6 || !code.starts_with("\x81\x3d")) return 0;
  const std::size_t jump = code[compare] == '\x74' ? 2 : code.substr(compare).starts_with("\x0f\x84") ? 6 : 0;
  return jump != 0 && code[compare + jump] == '\x55' ? compare + jump : 0;
}

}  // namespace

Fd open_regular_file(const std::string& path) {
  const Fd place = open_file(path, O_PATH);
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return open_file(fmt::format("/proc/self/fd/{}", place.get()), O_RDONLY | O_NONBLOCK);
}

bool is_64_bit_elf(int fd) { return read_part(fd, 0, SELFMAG + 1) == ELFMAG "\2"; }

std::vector<ProbeSite> find_probe_sites(int fd) {
  std::map<std::string_view, std::uint32_t> wanted;
  for (std::uint32_t row = 0; row < probes::cuda_export_count; row++) wanted[probes::cuda_exports[row].symbol] = row;

  const Table<Elf64_Sym> symbols(fd, SHT_DYNSYM);
  std::map<std::uint64_t, std::uint32_t> rows;  // two names of one function get one probe
  for (const Elf64_Sym& symbol : symbols.entries) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx >= symbols.sections.size()) continue;
    const Elf64_Shdr& section = symbols.sections[symbol.st_shndx];
    const auto row = wanted.find(symbols.string_at(symbol.st_name));
    const std::uint64_t into = symbol.st_value - section.sh_addr;
    if (row == wanted.end() || (section.sh_flags & SHF_EXECINSTR) == 0 || into >= section.sh_size) continue;
    const std::uint64_t offset = section.sh_offset + into;
    rows.emplace(offset + cheapest_offset(read_part(fd, offset, 32)), row->second);
    wanted.erase(row);
  }
  std::vector<ProbeSite> sites;
  sites.reserve(rows.size());
  for (const auto& [offset, row] : rows) sites.push_back({offset, row});
  return sites;
}

SearchPaths search_paths_of(int fd) {
  const Table<Elf64_Dyn> dynamic(fd, SHT_DYNAMIC);
  SearchPaths paths;
  for (const Elf64_Dyn& entry : dynamic.entries) {
    if (entry.d_tag == DT_RPATH) paths.rpath = dynamic.string_at(entry.d_un.d_val);
    if (entry.d_tag == DT_RUNPATH) paths.runpath = dynamic.string_at(entry.d_un.d_val);
  }
  return paths;
}

}  // namespace tracegpu
