#include "capture/code/jit_finder.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"
#include "capture/code/elf_file.h"

namespace tracegpu {
namespace {

// From where the file's first byte would be, going by the mapping of its code, to its list. Empty if it has none.
std::string find_jit_descriptor(int fd) {
  const ElfFile file(fd);
  std::string found;
  file.for_each_export([&](std::string_view name, const GElf_Sym& symbol) {
    const std::uint64_t distance = symbol.st_value - file.code_address_less_offset();
    if (name == "__jit_debug_descriptor") found = as_bytes(&distance, sizeof(distance));
  });
  return found;
}

// Reading the symbols of every library that a job loads would take the collector too long.
bool may_be_a_jit(std::string_view path) {
  const std::string_view name = base_name(path);
  return std::ranges::any_of(std::array{"LLVM", "llvm", "jit", "xla", "tvm", "Halide", "taichi"},
                             [&](const char* word) { return name.find(word) != std::string_view::npos; });
}

}  // namespace

std::uint64_t JitFinder::distance_to_list(const Captured& captured, const Mapping& mapping) {
  if (inspected_.size() >= 1024) inspected_.clear();
  const std::array key{captured.device, mapping.inode, static_cast<std::uint64_t>(captured.file->stamp.modified_ns)};
  if (const auto known = inspected_.find(key); known != inspected_.end()) return known->second;
  const auto& held = captured.place;
  const auto answer = held ? inspector_.parse(find_jit_descriptor, held->get(), captured.device) : std::nullopt;
  return answer ? inspected_[key] = read_at<std::uint64_t>(*answer, 0).value_or(0) : 0;
}

void JitFinder::observe(const Captured& captured) {
  const Event& event = captured.event;
  if (std::holds_alternative<MemoryCleared>(event.what) || std::holds_alternative<ProcessExited>(event.what)) {
    processes_.erase(event.pid);
  } else if (const auto* forked = std::get_if<Forked>(&event.what);
             forked != nullptr && processes_.contains(event.pid)) {
    const tg_jit_lists inherited = processes_[event.pid];
    programs_.set_jit_lists(forked->child, processes_[forked->child] = inherited);
  }
  const auto* mapping = std::get_if<Mapping>(&event.what);
  if (mapping == nullptr || !captured.file || !may_be_a_jit(mapping->path)) return;
  const std::uint64_t distance = distance_to_list(captured, *mapping);
  if (distance == 0) return;
  // The first is the one that later libraries bind to if it is global. Of the others, the latest is kept.
  tg_jit_lists& lists = processes_[event.pid];
  lists.descriptors[lists.descriptors[0] == 0 ? 0 : 1] = number(mapping->range.start) - mapping->offset + distance;
  programs_.set_jit_lists(event.pid, lists);
}

}  // namespace tracegpu
