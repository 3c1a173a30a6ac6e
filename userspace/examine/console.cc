#include "examine/console.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/handles.h"
#include "base/text.h"

namespace tracegpu {

Page page_for(int fd, bool all) {
  const char* terminal = getenv("TERM");
  const char* no_colour = getenv("NO_COLOR");
  const bool wanted =
      (no_colour == nullptr || *no_colour == 0) && terminal != nullptr && std::string_view(terminal) != "dumb";
  return Page({.colour = wanted && isatty(fd) != 0, .all = all});
}

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw Error(ExitStatus::failed, "cannot write the report: " + reason());
}

}  // namespace tracegpu
