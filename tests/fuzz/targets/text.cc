// Names from a job, and the durations and sizes of the command line.
// Needs: base
#include "fuzz.h"

using namespace tracegpu;

FUZZ_TARGET(bytes) {
  fuzz::require(fuzz::is_utf8(valid_utf8(bytes)), "mended text needs no more mending");
  const std::string shown = printable(bytes);
  fuzz::require(
      fuzz::is_utf8(shown) && std::ranges::none_of(shown, [](unsigned char c) { return c < ' ' || c == 127; }),
      "printable text has no control character");
  if (const auto duration = parse_duration(bytes))
    fuzz::require(*duration >= Duration{} && !format_duration(*duration).empty(), "no duration is negative");
  if (const auto size = parse_size(bytes)) fuzz::require(!format_size(*size).empty(), "a size can be shown");
}
