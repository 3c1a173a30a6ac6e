#include "incidents/libraries.h"

#include <algorithm>
#include <set>

#include "base/bytes.h"
#include "base/text.h"
#include "timeline/raw_stack.h"

namespace tracegpu {
namespace {

bool is_code(const Mapping& mapping) {
  return mapping.protection.find('x') != std::string::npos && !mapping.path.empty();
}

// The same for every copy of one runtime, whatever version or hash its file is named with. Empty for any other library.
std::string_view runtime_of(std::string_view module) {
  const std::string_view stem = module.substr(0, module.find_first_of(".-"));
  const Roles roles = roles_of(Described::library, stem);
  return !roles.has(Role::one_copy) ? std::string_view() : roles.name.empty() ? stem : roles.name;
}

const LibraryLoad* load_of(const Process& process, const Mapping& code) {
  const auto& loads = process.memory.content().loads;
  const auto found = std::find_if(loads.rbegin(), loads.rend(),
                                  [&](const LibraryLoad& load) { return load.code.contains(code.range.start); });
  return found == loads.rend() ? nullptr : &*found;
}

// Stacks are chosen before any is unwound, so every word on the failing one that points into code is taken for a frame.
std::set<std::string_view> modules_on(const Process& process, const Snapshot& snapshot) {
  const auto& mappings = process.memory.content().mappings;
  std::set<std::string_view> modules;
  const auto note = [&](Address address) {
    const auto after = mappings.upper_bound(address);
    const Mapping* mapping = after != mappings.begin() ? &std::prev(after)->second : nullptr;
    if (mapping != nullptr && mapping->range.contains(address) && is_code(*mapping))
      modules.insert(base_name(mapping->path));
  };
  note(snapshot.pc);
  const std::string bytes = snapshot.stack.raw ? snapshot.stack.raw->read(snapshot.sp, 16 << 10) : "";
  for (std::size_t at = 0; const auto word = read_at<Address>(bytes, at); at += sizeof(Address)) note(*word);
  return modules;
}

}  // namespace

LoadedLibrary find_library(const Process& process, std::string_view module) {
  for (const auto& [start, mapping] : process.memory.content().mappings) {
    if (is_code(mapping) && base_name(mapping.path) == module) return {mapping.path, load_of(process, mapping)};
  }
  return {};
}

std::vector<std::string> copies_of(const Process& process, std::string_view module) {
  const std::string_view runtime = runtime_of(module);
  std::vector<std::string> paths;
  if (runtime.empty()) return paths;
  for (const auto& [start, mapping] : process.memory.content().mappings) {
    if (is_code(mapping) && runtime_of(base_name(mapping.path)) == runtime &&
        std::ranges::count(paths, mapping.path) == 0)
      paths.push_back(mapping.path);
  }
  return paths;
}

const Frame* loading_line(const Stack& stack) {
  const Frame* import = nullptr;
  for (const Frame& frame : stack.frames) {
    if (frame.kind != FrameKind::python || frame.file.empty() || frame.file.starts_with("<frozen ")) continue;
    if (!is_framework(frame)) return &frame;
    import = &frame;
  }
  return import;
}

std::vector<StackRef> load_stacks(const Incident& incident) {
  const Process& process = *incident.process;
  std::vector<StackRef> stacks;
  if (incident.fault() == nullptr || process.memory.content().loads.empty()) return stacks;
  const std::set<std::string_view> modules = modules_on(process, incident.fault()->snapshot);
  std::set<std::string_view> runtimes;
  for (const std::string_view module : modules) runtimes.insert(runtime_of(module));
  runtimes.erase("");
  for (const auto& [start, mapping] : process.memory.content().mappings) {
    const std::string_view name = base_name(mapping.path);
    if (!is_code(mapping) || (!modules.contains(name) && !runtimes.contains(runtime_of(name)))) continue;
    if (const LibraryLoad* load = load_of(process, mapping)) stacks.push_back(load->stack);
  }
  return stacks;
}

}  // namespace tracegpu
