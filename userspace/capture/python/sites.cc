#include "capture/python/sites.h"

#include <map>

#include "base/bytes.h"
#include "bpf/records.h"
#include "capture/code/elf_file.h"

namespace tracegpu {
namespace {

// A built-in function is called through its PyMethodDef, so it cannot be inlined, and that gives its address.
class MethodTables {
 public:
  explicit MethodTables(const ElfFile& file) : file_(file), data_(file.relocated_data()) {}

  std::uint64_t word(std::uint64_t address) const {
    for (const auto& [start, bytes] : data_) {
      if (address - start < bytes.size()) return read_at<std::uint64_t>(bytes, address - start).value_or(0);
    }
    return 0;
  }

  std::uint64_t function_in(std::uint64_t table, std::string_view name) const {
    constexpr std::uint64_t entry_size = 32, most_entries = 512;
    for (std::uint64_t entry = table; word(entry) != 0 && entry < table + most_entries * entry_size;
         entry += entry_size) {
      if (is_text(word(entry), name)) return word(entry + 8);
    }
    return 0;
  }

  // A PyModuleDef starts with an empty header, and has its name, its size and its table at fixed offsets.
  std::uint64_t table_of_module(std::string_view name) const {
    constexpr std::uint64_t header = 32, to_size = 16, to_table = 24, largest_state = 4096;
    for (const auto& [start, bytes] : data_) {
      for (std::size_t at = header; at + to_table + 8 <= bytes.size(); at += 8) {
        std::uint64_t words[8];
        std::memcpy(words, &bytes[at - header], sizeof(words));
        const bool has_empty_header = (words[0] | words[1] | words[2] | words[3]) == 0;
        if (!has_empty_header || words[4] == 0 || words[(header + to_size) / 8] + 1 > largest_state) continue;
        const std::uint64_t table = words[(header + to_table) / 8];
        if (word(table) != 0 && is_text(words[4], name)) return table;
      }
    }
    return 0;
  }

 private:
  bool is_text(std::uint64_t address, std::string_view text) const {
    return file_.bytes_at(address, text.size() + 1) == std::string(text) + '\0';
  }

  const ElfFile& file_;
  std::map<std::uint64_t, std::string> data_;
};

// By bpf/exceptions.h: a bit for each position.
unsigned arguments_read_at(std::uint32_t site) {
  if (site >= TG_SITE_FIRST_PICKLE) return 0b001;
  if (site == TG_SITE_EXIT) return 0b110;
  return site == TG_SITE_EXIT_AT_ONCE || site == TG_SITE_PUTENV ? 0b010 : 0;
}

}  // namespace

ProbeSites find_python_sites(const ElfFile& file) {
  constexpr std::uint64_t type_methods = 232;
  const MethodTables tables(file);
  std::array<std::uint64_t, TG_PYTHON_SITES> sites{};
  file.for_each_export([&](std::string_view name, const GElf_Sym& symbol) {
    const auto pickler = [&] {
      return tables.function_in(tables.word(tables.word(symbol.st_value) + type_methods), "__reduce__");
    };
    if (name == "PyErr_Print") sites[TG_SITE_PRINT] = symbol.st_value;
    if (name == "PyErr_PrintEx") sites[TG_SITE_PRINT_EX] = symbol.st_value;
    if (name == "_Py_HandleSystemExit") sites[TG_SITE_SYSTEM_EXIT] = symbol.st_value;
    if (name == "PyExc_BaseException") sites[TG_SITE_FIRST_PICKLE] = pickler();
    if (name == "PyExc_OSError") sites[TG_SITE_PICKLE_OS_ERROR] = pickler();
  });
  // From 3.13 this function is not exported, and no other is passed by a SystemExit that nothing catches. Link-time
  // optimization may also inline the two that print, and adds suffixes such as .lto_priv.0 and .part.0 to private
  // names.
  if (sites[TG_SITE_SYSTEM_EXIT] == 0) {
    file.for_each_symbol(SHT_SYMTAB, [&](std::string_view name, const GElf_Sym& symbol) {
      if (name.find(".cold") != std::string_view::npos) return;
      const std::string_view stem = name.substr(0, name.find('.'));
      const bool is_whole = name.find(".part") == std::string_view::npos;
      if (stem == "_PyErr_PrintEx" && is_whole) sites[TG_SITE_PRINT_EX] = symbol.st_value;
      if ((stem == "_Py_HandleSystemExit" || stem == "_Py_HandleSystemExitAndKeyboardInterrupt") &&
          (is_whole || sites[TG_SITE_SYSTEM_EXIT] == 0))
        sites[TG_SITE_SYSTEM_EXIT] = symbol.st_value;
    });
  }
  const std::uint64_t sys = tables.table_of_module("sys"), posix = tables.table_of_module("posix");
  sites[TG_SITE_EXC_INFO] = tables.function_in(sys, "exc_info");
  sites[TG_SITE_EXCEPTION] = tables.function_in(sys, "exception");
  sites[TG_SITE_EXIT] = tables.function_in(sys, "exit");
  sites[TG_SITE_EXIT_AT_ONCE] = tables.function_in(posix, "_exit");
  sites[TG_SITE_PUTENV] = tables.function_in(posix, "putenv");
  std::vector<ProbedFunction> functions;
  for (std::uint32_t site = 0; site < sites.size(); site++) {
    if (sites[site] != 0)
      functions.push_back({.address = sites[site], .row = site, .needed_arguments = arguments_read_at(site)});
  }
  return sites_of(file, functions);
}

}  // namespace tracegpu
