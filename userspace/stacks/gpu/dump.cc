#include "stacks/gpu/dump.h"

#include <fmt/core.h>
#include <gelf.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "base/bytes.h"
#include "base/elf_head.h"
#include "base/text.h"
#include "stacks/gpu/cubin.h"
#include "stacks/symbols/demangle.h"

namespace tracegpu {
namespace {

// A full GPU has three or four sections for each of some 300,000 threads.
constexpr std::uint64_t most_dump_sections = 4 << 20;
constexpr std::size_t most_gpu_frames = 64, longest_dump_text = 1024;

// The types of sections, less SHT_LOUSER.
enum class Table : std::uint32_t {
  relocated_image = 7,
  backtrace = 8,
  devices = 9,
  multiprocessors = 11,
  grids = 12,
  blocks = 13,
  warps = 14,
  threads = 15,
  metadata = 22,
};

// The starts of the rows. They grow with the driver, and what an older one leaves out reads as 0.
struct DeviceRow {
  std::uint64_t name, type, isa;
  std::uint32_t id;
};
struct GridRow {
  std::uint64_t id, context, function, entry, module, parent, parameters;
  std::uint32_t kernel_type, origin, status, registers;
  GpuCoordinates size, block_size;
  std::uint32_t blocking, host_thread;
};
struct MultiprocessorRow {
  std::uint32_t id, padding, exception, has_error_pc;
  std::uint64_t error_pc;
};
struct BlockRow {
  std::uint64_t grid;
  GpuCoordinates index;
};
struct WarpRow {
  std::uint64_t error_pc;
  std::uint32_t id, valid_lanes, active_lanes, is_at_breakpoint, has_error_pc;
};
struct ThreadRow {
  std::uint64_t pc, offset;
  std::uint32_t lane;
  GpuCoordinates index;
  std::uint32_t exception;
};
struct CallRow {
  std::uint64_t offset, return_address;
  std::uint32_t level;
};
struct MetadataRow {
  std::uint64_t generator;
  std::uint32_t versions[4], flags, written;
};

// Each table belongs to one row of another, which its section's sh_link and sh_info give.
struct RowId {
  std::size_t section = 0;
  std::size_t index = 0;
  bool operator==(const RowId&) const = default;
};

class DumpReader {
 public:
  DumpReader(Elf* elf, std::string_view file) : elf_(elf), file_(file) {
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
      const GElf_Shdr header = header_of(elf_ndxscn(section));
      if (header.sh_type >= SHT_LOUSER) by_type_[Table{header.sh_type - SHT_LOUSER}].push_back(elf_ndxscn(section));
      is_cut_ = is_cut_ || (header.sh_type != SHT_NOBITS && bytes_of(header).size() < header.sh_size);
    }
  }

  Stack read() {
    if (is_cut_) stack_.cut = "it is cut short";
    if (find_thread() || find_multiprocessor()) {
      each_row<MetadataRow>(Table::metadata, [&](RowId, const MetadataRow& row) { fault_.written = row.written; });
      name_code();
      stack_.gpu = std::make_shared<const GpuFault>(fault_);
    } else if (!is_cut_) {
      stack_.cut = "it shows no fault";
    }
    return stack_;
  }

 private:
  GElf_Shdr header_of(std::size_t section) const {
    GElf_Shdr header{};
    gelf_getshdr(elf_getscn(elf_, section), &header);
    return header;
  }
  std::string_view bytes_of(const GElf_Shdr& header) const {
    return file_.substr(std::min<std::size_t>(header.sh_offset, file_.size()), header.sh_size);
  }
  RowId owner_of(RowId row) const { return {header_of(row.section).sh_link, header_of(row.section).sh_info}; }

  template <class Row>
  std::optional<Row> row_at(RowId id) const {
    const GElf_Shdr header = header_of(id.section);
    const std::string_view table = bytes_of(header);
    if (header.sh_entsize < sizeof(std::uint64_t) || id.index >= table.size() / header.sh_entsize) return std::nullopt;
    Row row{};
    std::memcpy(&row, &table[id.index * header.sh_entsize], std::min<std::size_t>(sizeof(row), header.sh_entsize));
    return row;
  }

  template <class Row>
  void each_row(Table type, const auto& visit) {
    for (const std::size_t section : by_type_[type]) {
      for (RowId id{section}; const auto row = row_at<Row>(id); id.index++) visit(id, *row);
    }
  }

  // A warp that knows the very instruction is preferred to one that does not.
  bool find_thread() {
    std::optional<RowId> chosen;
    std::size_t last_warp = 0;
    each_row<ThreadRow>(Table::threads, [&](RowId id, const ThreadRow& thread) {
      if (thread.exception == 0 || std::exchange(last_warp, id.section) == id.section) return;
      fault_.warps++;
      const WarpRow warp = row_at<WarpRow>(owner_of(id)).value_or(WarpRow{});
      if (chosen && (fault_.has_exact_pc || warp.has_error_pc == 0)) return;
      chosen = id;
      fault_.exception = thread.exception;
      fault_.thread = thread.index;
      fault_.has_exact_pc = warp.has_error_pc != 0;
      addresses_ = {fault_.has_exact_pc ? warp.error_pc : thread.pc};
    });
    if (!chosen) return false;
    std::map<std::uint32_t, std::uint64_t> callers;
    each_row<CallRow>(Table::backtrace, [&](RowId id, const CallRow& call) {
      if (owner_of(id) == chosen && call.level < most_gpu_frames) callers[call.level] = call.return_address;
    });
    for (const auto& [level, address] : callers) addresses_.push_back(address);

    const RowId block_id = owner_of(owner_of(*chosen)), device = owner_of(owner_of(block_id));
    note_device(device);
    const auto block = row_at<BlockRow>(block_id);
    if (!block) return true;
    fault_.block = block->index;
    each_row<GridRow>(Table::grids, [&](RowId id, const GridRow& grid) {
      if (grid.id != block->grid || owner_of(id) != device) return;
      entry_ = grid.entry;
      fault_.grid_size = grid.size;
      fault_.block_size = grid.block_size;
      fault_.host_thread = Tid(grid.host_thread);
    });
    return true;
  }

  // From driver 555, a multiprocessor remembers the fault of a warp that has exited since.
  bool find_multiprocessor() {
    each_row<MultiprocessorRow>(Table::multiprocessors, [&](RowId id, const MultiprocessorRow& row) {
      if (row.exception == 0 || fault_.has_exact_pc) return;
      fault_.exception = row.exception;
      fault_.has_exact_pc = row.has_error_pc != 0;
      if (fault_.has_exact_pc) addresses_ = {row.error_pc};
      note_device(owner_of(id));
    });
    return fault_.exception != 0;
  }

  void note_device(RowId id) {
    const DeviceRow device = row_at<DeviceRow>(id).value_or(DeviceRow{});
    fault_.device = device.id;
    std::size_t names = 0;
    elf_getshdrstrndx(elf_, &names);
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
      const std::size_t index = elf_ndxscn(section);
      const char* name =
          index != names && header_of(index).sh_type == SHT_STRTAB ? elf_strptr(elf_, index, device.name) : nullptr;
      if (name != nullptr) fault_.device_name = shortened(valid_utf8(name), longest_dump_text);
    }
  }

  void name_code() {
    std::vector<std::vector<Frame>> found(addresses_.size(), std::vector<Frame>(1));
    for (const std::size_t section : by_type_[Table::relocated_image]) {
      // A module's table belongs to a context, and that to a device. Two devices can use the same addresses.
      const auto device = row_at<DeviceRow>(owner_of(owner_of(owner_of({section}))));
      if (device && device->id != fault_.device) continue;
      const Cubin cubin(bytes_of(header_of(section)));
      for (std::size_t i = 0; i < addresses_.size(); i++) {
        // A return address may be the first instruction of the next line.
        const std::uint64_t address = addresses_[i] - (i > 0 ? 1 : 0);
        if (cubin.symbols_at(address)) found[i] = cubin.frames_at(address);
      }
      if (!entry_ && addresses_.empty()) continue;
      if (const auto symbols = cubin.symbols_at(entry_ ? *entry_ : addresses_.back())) {
        fault_.symbol = shortened(valid_utf8(symbols->outermost), longest_dump_text);
        fault_.kernel = shortened(valid_utf8(function_name(symbols->outermost)), longest_dump_text);
      }
    }
    for (std::size_t i = 0; i < found.size(); i++) {
      for (Frame& frame : found[i]) stack_.frames.emplace_back(std::move(frame)).address = Address{addresses_[i]};
    }
  }

  Elf* elf_;
  std::string_view file_;
  std::map<Table, std::vector<std::size_t>> by_type_;
  bool is_cut_ = false;
  std::vector<std::uint64_t> addresses_;  // of the fault, and then the return addresses
  std::optional<std::uint64_t> entry_;    // of the kernel
  GpuFault fault_;
  Stack stack_;
};

// libelf takes a file whose section headers are missing for one that has no sections. Empty if nothing is wrong.
std::string check_section_headers(int fd, std::uint64_t size) {
  Elf64_Ehdr header{};
  Elf64_Shdr first{};
  if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || header.e_shoff == 0 || header.e_shoff > size ||
      pread(fd, &first, sizeof(first), static_cast<off_t>(header.e_shoff)) != sizeof(first))
    return "it is cut short";
  const std::uint64_t count = header.e_shnum != 0 ? header.e_shnum : first.sh_size;
  if (count > most_dump_sections) return fmt::format("it has more than {} sections", most_dump_sections);
  return count > (size - header.e_shoff) / sizeof(first) ? "it is cut short" : "";
}

}  // namespace

Stack read_gpu_dump(int fd) {
  const auto size = static_cast<std::uint64_t>(lseek(fd, 0, SEEK_END));
  if (size == 0) return {.cut = "it is empty"};
  if (!is_gpu_dump(fd)) return {.cut = "it does not start as a GPU core dump does; if it is compressed, unpack it"};
  if (size > largest_gpu_dump)
    return {.cut =
                fmt::format("it is larger than {}; leave the GPU's memory out of it", format_size(largest_gpu_dump))};
  if (std::string trouble = check_section_headers(fd, size); !trouble.empty()) return {.cut = std::move(trouble)};
  elf_version(EV_CURRENT);
  const Owned<Elf, elf_end> elf(elf_begin(fd, ELF_C_READ_MMAP, nullptr));
  std::size_t mapped = 0;
  const char* file = elf_rawfile(elf.get(), &mapped);
  if (file == nullptr) return {.cut = "it is damaged"};
  return DumpReader(elf.get(), {file, mapped}).read();
}

}  // namespace tracegpu
