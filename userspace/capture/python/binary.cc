#include "capture/python/binary.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/code/elf_file.h"

namespace tracegpu {
namespace {

constexpr tg_python_layout layouts[] = {
#define PYTHON_LAYOUT(...) {__VA_ARGS__},
#define PYTHON_DEBUG_OFFSET(minor, field, first, second)
#include "probes/python_layouts.inc"
#undef PYTHON_LAYOUT
#undef PYTHON_DEBUG_OFFSET
};

constexpr tg_python_debug_offset debug_offsets[] = {
#define PYTHON_LAYOUT(...)
#define PYTHON_DEBUG_OFFSET(minor, field, first, second) {minor, offsetof(tg_python_layout, field), first, second},
#include "probes/python_layouts.inc"
};

// An ELF file, with those of its exports that could be CPython's.
class PythonFile : public ElfFile {
 public:
  explicit PythonFile(int fd) : ElfFile(fd) {
    for_each_export([&](std::string_view name, const GElf_Sym& symbol) {
      if (name.starts_with("Py") || name.starts_with("_Py")) symbols_[name] = symbol.st_value;
    });
  }

  // 0 if it is not defined here.
  std::uint64_t symbol(std::string_view name) const {
    const auto found = symbols_.find(name);
    return found == symbols_.end() ? 0 : found->second;
  }

 private:
  std::map<std::string_view, std::uint64_t> symbols_;
};

// Py_Version came in 3.11. Before that, each version is known by a function that it added.
unsigned minor_version(const PythonFile& file) {
  if (const std::uint64_t address = file.symbol("Py_Version"))
    return read_at<std::uint32_t>(file.bytes_at(address, 4), 0).value_or(0) >> 16 & 0xff;
  if (file.symbol("PyModule_AddObjectRef") != 0) return 10;
  return file.symbol("PyCMethod_New") != 0 ? 9 : 0;
}

void apply_debug_offsets(const PythonFile& file, PythonBinary& python) {
  const std::string published = file.bytes_at(python.runtime, 2048);
  if (!published.starts_with("xdebugpy")) return;
  const auto word = [&](std::uint32_t position) {
    return position != 0 ? read_at<std::uint64_t>(published, position).value_or(0) : 0;
  };
  for (const tg_python_debug_offset& offset : debug_offsets) {
    if (offset.minor != python.layout.minor) continue;
    const auto value = static_cast<std::uint32_t>(word(offset.first) + word(offset.second));
    std::memcpy(reinterpret_cast<char*>(&python.layout) + offset.field, &value, sizeof(value));
  }
}

// Its sites follow it.
struct Description {
  char version[32] = {};
  char why_unreadable[96] = {};
  tg_python_layout layout{};
  std::uint64_t runtime = 0;
  std::uint64_t code_type = 0;
  std::uint64_t code_address_less_offset = 0;
  std::array<std::uint64_t, 3> extents{};
};

}  // namespace

std::optional<PythonBinary> inspect_python(int fd) {
  const PythonFile file(fd);
  if (file.symbol("Py_Initialize") == 0) return std::nullopt;
  const unsigned minor = minor_version(file);
  PythonBinary python{.version = minor != 0 ? fmt::format("3.{}", minor) : "older than 3.9",
                      .runtime = file.symbol("_PyRuntime"),
                      .code_type = file.symbol("PyCode_Type"),
                      .code_address_less_offset = file.code_address_less_offset()};
  const bool is_free_threaded = file.symbol("_Py_DecRefShared") != 0;
  if (is_free_threaded) python.version += 't';
  const auto* layout = std::ranges::find_if(layouts, [&](const tg_python_layout& each) {
    return each.minor == minor && (each.header_growth != 0) == is_free_threaded;
  });
  if (layout == std::end(layouts) && is_free_threaded) {
    python.why_unreadable = "trace-gpu does not read the free-threaded build of this version";
  } else if (layout == std::end(layouts)) {
    python.why_unreadable =
        fmt::format("trace-gpu reads 3.{} to 3.{}", layouts[0].minor, std::prev(std::end(layouts))->minor);
  } else if (python.runtime == 0 || python.code_type == 0 || (minor < 13 && file.symbol("_Py_ForgetReference") != 0)) {
    python.why_unreadable = "it was built in a way that changes its layout";
  } else {
    python.layout = *layout;
    apply_debug_offsets(file, python);
    if (!is_free_threaded) python.sites = find_python_sites(file);
    python.extents = file.extents();
  }
  return python;
}

std::string describe_python(int fd) {
  const auto python = inspect_python(fd);
  if (!python) return {};
  Description description{
      {}, {}, python->layout, python->runtime, python->code_type, python->code_address_less_offset, python->extents};
  python->version.copy(description.version, sizeof(description.version));
  python->why_unreadable.copy(description.why_unreadable, sizeof(description.why_unreadable));
  return std::string(as_bytes(&description, sizeof(description))) + sites_as_bytes(python->sites);
}

std::optional<PythonBinary> described_python(std::string_view description) {
  const auto given = read_at<Description>(description, 0);
  if (!given) return std::nullopt;
  return PythonBinary{valid_utf8(text_in(given->version)),
                      valid_utf8(text_in(given->why_unreadable)),
                      given->layout,
                      given->runtime,
                      given->code_type,
                      given->code_address_less_offset,
                      sites_in(description.substr(sizeof(Description))),
                      given->extents};
}

}  // namespace tracegpu
