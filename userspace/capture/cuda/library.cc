#include "capture/cuda/library.h"

#include <fmt/format.h>
#include <algorithm>
#include <map>

#include "capture/arch/cuda_error_log.h"
#include "capture/code/elf_file.h"
#include "probes/cuda_calls.h"

namespace tracegpu {
namespace {

std::string is_elf_as_bytes(int fd) { return ElfFile(fd) ? "yes" : ""; }

// A probe in the wrong place could harm the job, so all of `exports` must lead to the same function.
std::optional<std::uint64_t> address_of_error_log(const ElfFile& file, const std::vector<std::uint64_t>& exports) {
  const ImageReader read = [&](std::uint64_t address, std::uint64_t size) { return file.bytes_at(address, size); };
  const auto log = exports.size() > 1 ? find_error_log(read, exports[0]) : std::nullopt;
  if (!log || !std::ranges::all_of(exports, [&](std::uint64_t entry) { return find_error_log(read, entry) == log; }))
    return std::nullopt;
  return log;
}

ProbedFunction function_for(std::uint32_t row, const GElf_Sym& symbol) {
  if (row >= TG_CUDA_ROW_ERROR_TEXT) return {.address = symbol.st_value, .row = row, .needed_arguments = 1};
  const tg_cuda_recipe& recipe = probes::cuda_exports[row].recipe;
  ProbedFunction function{symbol.st_value, symbol.st_size, row, 0, tg_cuda_only_queues(recipe.verb) == 0};
  for (const tg_cuda_argument& argument : recipe.arguments) {
    if (argument.reading != TG_READ_NONE) function.needed_arguments |= 1U << argument.position;
  }
  return function;
}

std::string probe_sites_as_bytes(int fd) { return sites_as_bytes(find_probe_sites(fd)); }

// With a NUL between the two.
std::string rpath_and_runpath(int fd) {
  constexpr std::size_t longest = 8 << 10;
  const ElfFile file(fd);
  return file.dynamic_string(DT_RPATH).substr(0, longest) + '\0' + file.dynamic_string(DT_RUNPATH).substr(0, longest);
}

std::string known_dump_flags(int fd) {
  const ElfFile file(fd);
  std::vector<std::string_view> flags{"skip_abort",
                                      "skip_global_memory",
                                      "skip_shared_memory",
                                      "skip_local_memory",
                                      "skip_constbank_memory",
                                      "skip_nonrelocated_elf_images",
                                      "faulted_contexts_only",
                                      "no_errbar_at_exit"};
  std::erase_if(flags, [&](std::string_view flag) { return !file.has_constant(flag); });
  return fmt::format("{}", fmt::join(flags, ","));
}

// Empty if it cannot be read.
std::string parse_file(FileInspector& inspector, FileInspector::Parser parser, const std::string& path) {
  // The path stands for its filesystem, which is not known, so that one that hangs does not end the search.
  const std::uint64_t device = std::hash<std::string>()(path);
  const Fd place = inspector.find(path, device);
  return place ? inspector.parse(parser, place.get(), device).value_or("") : "";
}

}  // namespace

bool is_probe_row(std::uint32_t row) {
  return row < probes::cuda_export_count || (row >= TG_CUDA_ROW_OTHER_CALL && row < TG_CUDA_MAX_ROWS);
}

ProbeSites find_probe_sites(int fd) {
  constexpr std::string_view ways_to_error_log[] = {"cuLaunchKernel", "cuStreamSynchronize", "cuMemAlloc_v2"};
  std::map<std::string_view, std::uint32_t> wanted;
  for (std::uint32_t row = 0; row < probes::cuda_export_count; row++) wanted[probes::cuda_exports[row].symbol] = row;
  for (std::uint32_t row = TG_CUDA_ROW_ERROR_TEXT; row < TG_CUDA_MAX_ROWS; row++)
    wanted[probes::error_text_exports[row - TG_CUDA_ROW_ERROR_TEXT]] = row;

  const ElfFile file(fd);
  std::vector<ProbedFunction> functions;
  std::vector<std::uint64_t> entries;
  file.for_each_export([&](std::string_view name, const GElf_Sym& symbol) {
    const auto row = wanted.find(name);
    if (row == wanted.end() || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    functions.push_back(function_for(row->second, symbol));
    if (std::ranges::count(ways_to_error_log, name) > 0) entries.push_back(symbol.st_value);
    wanted.erase(row);
  });
  if (const auto log = address_of_error_log(file, entries))
    functions.push_back({.address = *log, .row = TG_CUDA_ROW_OTHER_CALL, .needed_arguments = 0b1100});
  return sites_of(file, functions);
}

ProbeSites find_probe_sites(FileInspector& inspector, int place, std::uint64_t device) {
  ProbeSites sites = parse_sites(inspector, probe_sites_as_bytes, place, device);
  std::erase_if(sites, [](const ProbeSite& site) { return !is_probe_row(site.row); });
  return sites;
}

SearchPaths search_paths_of(FileInspector& inspector, const std::string& program) {
  const std::string both = parse_file(inspector, rpath_and_runpath, program);
  const std::size_t middle = both.find('\0');
  return middle == std::string::npos ? SearchPaths{} : SearchPaths{both.substr(0, middle), both.substr(middle + 1)};
}

bool is_64_bit_elf(FileInspector& inspector, const std::string& path) {
  return !parse_file(inspector, is_elf_as_bytes, path).empty();
}

std::string dump_flags_of(FileInspector& inspector, const std::string& driver) {
  return parse_file(inspector, known_dump_flags, driver);
}

}  // namespace tracegpu
