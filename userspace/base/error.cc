#include "base/error.h"

#include <unistd.h>

#include <cctype>
#include <system_error>

#include "base/handles.h"
#include "base/text.h"

namespace tracegpu {

std::string reason(int error_number) {
  std::string text = std::generic_category().message(error_number);
  if (!text.empty()) text[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(text[0])));
  return text;
}

void say(std::string_view message) { write_all(STDERR_FILENO, "trace-gpu: " + printable(message) + "\n"); }

}  // namespace tracegpu
