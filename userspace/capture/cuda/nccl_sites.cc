#include "capture/cuda/nccl_sites.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "capture/code/elf_file.h"
#include "probes/nccl_calls.h"

namespace tracegpu {
namespace {

// Whether NCCL could be linked into it unseen: it neither calls another copy, nor has a table of its own symbols.
bool may_hide_nccl(int fd) {
  const ElfFile file(fd);
  bool tells = false;
  file.for_each_symbol(SHT_DYNSYM, [&](std::string_view name, const GElf_Sym&) { tells |= name.starts_with("nccl"); });
  if (!tells) file.for_each_symbol(SHT_SYMTAB, [&](std::string_view, const GElf_Sym&) { tells = true; });
  return !tells;
}

std::string nccl_sites_as_bytes(int fd) { return sites_as_bytes(find_nccl_sites(fd)); }
std::string hiding_as_bytes(int fd) { return may_hide_nccl(fd) ? "yes" : ""; }

// By bpf/nccl.bpf.c: a bit for each position.
unsigned arguments_read_of(const tg_nccl_export& row) {
  if (row.verb == TG_NCCL_DESTROY || row.verb == TG_NCCL_ABORT) return 0b1;
  if (row.verb == TG_NCCL_SPLIT) return 0b1111;
  if (row.verb >= TG_NCCL_INIT) return row.verb == TG_NCCL_INIT ? 0b111 | TG_STRUCTS_BY_REFERENCE << 3 : 0b10111;
  return (0b11U << row.communicator | 0b11U << row.count | 1U << row.reduction | 1U << row.peer) & ~1U;
}

}  // namespace

// A wheel's copy may have a hash in its name. The network plugins, libnccl-net and the like, turn out to have no sites.
bool may_hold_nccl(std::string_view path) { return starts_with_any(base_name(path), {"libnccl", "libtorch_cuda.so"}); }

ProbeSites find_nccl_sites(int fd) {
  const ElfFile file(fd);
  std::map<std::uint32_t, ProbedFunction> rows;
  bool imports_nccl = false;
  const auto consider = [&](std::string_view name, const GElf_Sym& symbol) {
    if (!name.starts_with("nccl")) return;
    const auto* row = std::ranges::find(tg_nccl_exports, name, &tg_nccl_export::symbol);
    if (row == std::end(tg_nccl_exports)) return;
    imports_nccl = imports_nccl || symbol.st_shndx == SHN_UNDEF;
    if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    const auto number = static_cast<std::uint32_t>(row - std::begin(tg_nccl_exports));
    rows[number] = {symbol.st_value, symbol.st_size, number, arguments_read_of(*row), row->verb >= TG_NCCL_SPLIT};
  };
  file.for_each_symbol(SHT_DYNSYM, consider);
  // A copy that is linked in is hidden. The table that has it is large, so it is read only when it has to be.
  if (rows.empty() && !imports_nccl) file.for_each_symbol(SHT_SYMTAB, consider);
  std::vector<ProbedFunction> functions;
  functions.reserve(rows.size());
  for (const auto& [number, function] : rows) functions.push_back(function);
  return sites_of(file, functions);
}

ProbeSites find_nccl_sites(FileInspector& inspector, int place, std::uint64_t device) {
  ProbeSites sites = parse_sites(inspector, nccl_sites_as_bytes, place, device);
  std::erase_if(sites, [](const ProbeSite& site) { return site.row >= TG_NCCL_EXPORTS; });
  return sites;
}

std::string why_no_nccl_sites(FileInspector& inspector, int place, std::uint64_t device, std::string_view path) {
  if (base_name(path).starts_with("libnccl") || inspector.parse(hiding_as_bytes, place, device) != "yes") return "";
  return std::string(base_name(path)) +
         " has been stripped of its symbols, so a copy of NCCL inside it cannot be found";
}

}  // namespace tracegpu
