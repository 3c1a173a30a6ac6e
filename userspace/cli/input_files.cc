#include "cli/input_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <map>

#include "cli/console.h"

namespace tracegpu {

std::vector<std::string> distinct_files(const std::vector<std::string>& paths) {
  std::map<std::pair<dev_t, ino_t>, std::string> seen;
  std::vector<std::string> distinct;
  for (const std::string& path : paths) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0) {
      const auto [first, added] = seen.try_emplace({status.st_dev, status.st_ino}, path);
      if (!added) {
        say(fmt::format("{} is the same file as {}; it is read once", path, first->second));
        continue;
      }
    }
    distinct.push_back(path);
  }
  return distinct;
}

}  // namespace tracegpu
