// The shared libraries that a process had loaded, and who loaded them.
#pragma once

#include "incidents/incident.h"

namespace tracegpu {

struct LoadedLibrary {
  std::string path;                   // empty if no such file is mapped
  const LibraryLoad* load = nullptr;  // null unless a Python process was seen to load it
};

// By the name that a frame gives its module.
LoadedLibrary find_library(const Process& process, std::string_view module);

// The paths of the loaded copies of this module, itself among them, if it is a runtime of which a process should have
// one.
std::vector<std::string> copies_of(const Process& process, std::string_view module);

// The Python line that loaded a library: the user's own if the stack reaches it, and otherwise the import. May be null.
const Frame* loading_line(const Stack& stack);

// By its own words, the process failed because `wanter` needs `version` from a library that lacks it.
struct VersionClash {
  const Mapping* loaded = nullptr;
  const LibraryLoad* load = nullptr;  // null if it was not seen
  std::string version;
  std::string wanter;
};
std::optional<VersionClash> version_clash_of(const Incident& incident);

// The stacks of the loads of the libraries that the failing thread may have been in, and of their other copies.
std::vector<StackRef> load_stacks(const Incident& incident);

}  // namespace tracegpu
