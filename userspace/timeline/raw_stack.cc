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

std::shared_ptr<const RawStack> stack_in_gpu_dump(std::shared_ptr<CodeFile> dump) {
  const auto code = std::make_shared<const CodeMap>(CodeMap{{Address{}, {.file = std::move(dump)}}});
  return std::make_shared<const RawStack>(RawStack{.code = code, .is_gpu_dump = true});
}

}  // namespace tracegpu
