// Decides which file may speak for a mapping. A file that may not be the one that was mapped gives no names.
#pragma once

#include <map>

#include "stacks/symbols/module.h"
#include "stacks/unwind/unwinder.h"

namespace tracegpu {

class Modules {
 public:
  struct Entry {
    std::string name;
    std::string build_id;
    std::unique_ptr<Module> module;
    std::string why_missing;
  };

  explicit Modules(Precautions precautions) : precautions_(std::move(precautions)) {}

  // Opens it, and reads nothing.
  void reach(const CodeFile& file);
  Entry& find(const CodeFile& file);
  // The stack of the warp that faulted, from a GPU core dump.
  Stack read_dump(const CodeFile& file);

 private:
  Precautions precautions_;
  std::map<const CodeFile*, Fd> reached_;
  std::map<const CodeFile*, Entry> entries_;
};

}  // namespace tracegpu
