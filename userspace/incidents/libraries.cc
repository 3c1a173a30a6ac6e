#include "incidents/libraries.h"

#include <algorithm>
#include <set>

#include "base/bytes.h"
#include "base/text.h"
#include "incidents/endings/complaint.h"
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

// The words that stand where `pattern` has its stars. Empty if it does not match.
std::vector<std::string_view> words_at_stars(std::string_view text, std::string_view pattern) {
  std::vector<std::string_view> words;
  const std::vector<std::string_view> literals = split(pattern.substr(1), '*');
  for (const std::string_view literal : literals) {
    const std::size_t at = text.find(literal);
    if (at == std::string_view::npos) return {};
    words.push_back(text.substr(0, at).substr(text.substr(0, at).find_last_of(" \n") + 1));
    text.remove_prefix(at + literal.size());
  }
  return words;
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

std::optional<VersionClash> version_clash_of(const Incident& incident) {
  // The dynamic linker's three messages. Each gives the library, the version and the file that needs it.
  struct Form {
    std::string_view pattern;
    std::size_t library, version, wanter;
  };
  constexpr Form forms[] = {{"*: version `*' not found (required by *)", 0, 1, 2},
                            {"*: symbol *, version * not defined in file * with", 3, 2, 0},
                            {"*: undefined symbol: *, version *\n", 2, 1, 0}};
  const std::string words = words_of(incident) + "\n";
  const Process& process = *incident.process;
  for (const Form& form : forms) {
    const std::vector<std::string_view> parts = words_at_stars(words, form.pattern);
    if (parts.empty()) continue;
    const std::string_view name = base_name(parts[form.library]);
    const auto& mappings = process.memory.content().mappings;
    const auto loaded = std::ranges::find_if(mappings, [&](const auto& each) {
      return is_code(each.second) && name.find(".so") != std::string::npos &&
             base_name(each.second.path).starts_with(name);
    });
    if (loaded == mappings.end()) continue;
    VersionClash clash{&loaded->second, load_of(process, loaded->second), std::string(parts[form.version]),
                       std::string(parts[form.wanter])};
    return clash;
  }
  return std::nullopt;
}

std::vector<StackRef> load_stacks(const Incident& incident) {
  const Process& process = *incident.process;
  std::vector<StackRef> stacks;
  if (const auto clash = version_clash_of(incident); clash && clash->load != nullptr)
    stacks.push_back(clash->load->stack);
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
