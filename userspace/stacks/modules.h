// Decides which file may speak for a mapping. A file that may not be the one that was mapped gives no names.
#pragma once

#include <map>

#include "stacks/module.h"
#include "timeline/raw_stack.h"

namespace tracegpu {

class Modules {
 public:
  struct Entry {
    std::string name;
    std::string build_id;
    std::unique_ptr<Module> module;
    std::string why_missing;
  };

  // Opens, without reading it, whatever now lies at the path of a file that is no longer held.
  void reach(const CodeFile& file);
  Entry& find(const CodeFile& file);

 private:
  std::map<const CodeFile*, Fd> reached_;
  std::map<const CodeFile*, Entry> entries_;
};

}  // namespace tracegpu
