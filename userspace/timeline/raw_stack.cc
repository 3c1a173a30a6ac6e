#include "timeline/raw_stack.h"

#include <algorithm>

namespace tracegpu {

std::string RawStack::read(Address start, std::size_t size) const {
  std::string bytes;
  while (bytes.size() < size) {
    const Address next = start + bytes.size();
    const auto copy =
        std::ranges::find_if(memory, [&](const MemoryCopy& c) { return next - c.start < c.bytes.size(); });
    if (copy == memory.end()) break;
    bytes.append(copy->bytes, next - copy->start, size - bytes.size());
  }
  return bytes;
}

}  // namespace tracegpu
