#include "stacks/gpu/cubin.h"

#include <gelf.h>

#include "base/text.h"
#include "stacks/symbols/demangle.h"

namespace tracegpu {
namespace {

constexpr std::size_t longest_gpu_name = 1024, most_inlined_calls = 32;

std::string bounded_text(const char* text) {
  return text != nullptr ? shortened(valid_utf8(text), longest_gpu_name) : "";
}

std::string gpu_function_name(std::string_view symbol) { return bounded_text(function_name(symbol).c_str()); }

// The rows of one function's code.
struct LineSequence {
  Dwarf_Lines* table = nullptr;
  std::vector<Dwarf_Line*> rows;  // as far as the one that was looked for

  // NVIDIA's tables say themselves where a line was inlined, by the number of a row. That counts from the start of the
  // sequence, and libdw takes it to count from the start of the table.
  Dwarf_Line* caller_of(Dwarf_Line* line) const {
    const Dwarf_Line* misplaced = dwarf_linecontext(table, line);
    for (std::size_t i = 0; misplaced != nullptr && rows[i] != line; i++) {
      if (dwarf_onesrcline(table, i) == misplaced) return rows[i];
    }
    return nullptr;
  }
};

// A cubin built with -lineinfo has line tables and no units, so libdw's look-up by address finds nothing.
LineSequence lines_up_to(Dwarf* debug, std::uint64_t address) {
  Dwarf_CU* unit = nullptr;
  std::size_t count = 0;
  LineSequence found;
  for (Dwarf_Off at = 0; dwarf_next_lines(debug, at, &at, &unit, nullptr, nullptr, &found.table, &count) == 0;) {
    for (std::size_t i = 0; i < count; i++) {
      Dwarf_Line* line = dwarf_onesrcline(found.table, i);
      Dwarf_Addr start = 0;
      bool ends = false;
      if (dwarf_lineaddr(line, &start) != 0 || dwarf_lineendsequence(line, &ends) != 0) break;
      if (start > address && !found.rows.empty()) return found;
      if (start > address) break;
      ends ? found.rows.clear() : found.rows.push_back(line);
    }
    found.rows.clear();
  }
  return {};
}

}  // namespace

Cubin::Cubin(std::string_view image) : image_(image), elf_(elf_memory(image_.data(), image_.size())) {}

std::optional<Cubin::Symbols> Cubin::symbols_at(std::uint64_t address) const {
  std::optional<Symbols> found;
  std::uint64_t smallest = ~std::uint64_t{}, largest = 0;
  GElf_Shdr header;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    const bool is_table = gelf_getshdr(section, &header) != nullptr && header.sh_type == SHT_SYMTAB;
    Elf_Data* data = is_table ? elf_getdata(section, nullptr) : nullptr;
    GElf_Sym symbol;
    for (int i = 0; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; i++) {
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || address - symbol.st_value >= symbol.st_size) continue;
      const char* text = elf_strptr(elf_.get(), header.sh_link, symbol.st_name);
      if (text == nullptr) continue;
      // A function that was compiled into a kernel is named "$KERNEL$FUNCTION".
      const std::string_view name = text[0] == '$' ? split(text, '$').back() : text;
      if (!found) found.emplace();
      if (symbol.st_size < smallest) std::tie(smallest, found->innermost) = std::pair(symbol.st_size, name);
      if (symbol.st_size > largest) std::tie(largest, found->outermost) = std::pair(symbol.st_size, name);
    }
  }
  return found;
}

std::vector<Frame> Cubin::frames_at(std::uint64_t address) const {
  const Owned<Dwarf, dwarf_end> debug(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  std::vector<Frame> frames(1);
  const LineSequence lines = debug ? lines_up_to(debug.get(), address) : LineSequence{};
  for (Dwarf_Line* line = lines.rows.empty() ? nullptr : lines.rows.back(); line != nullptr;) {
    frames.back().file = bounded_text(dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &frames.back().line);
    Dwarf_Line* caller = frames.size() < most_inlined_calls ? lines.caller_of(line) : nullptr;
    if (caller != nullptr) {
      frames.back().function = gpu_function_name(bounded_text(dwarf_linefunctionname(debug.get(), line)));
      frames.back().inlined = true;
      frames.emplace_back();
    }
    line = caller;
  }
  frames.back().function = gpu_function_name(symbols_at(address).value_or(Symbols{}).innermost);
  return frames;
}

}  // namespace tracegpu
