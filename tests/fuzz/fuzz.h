// What the fuzz targets share.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/bytes.h"
#include "base/handles.h"
#include "base/text.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

// Defines the target. Its body follows, and gets the bytes under this name.
#define FUZZ_TARGET(bytes)                                                            \
  static void fuzz_one(std::string_view bytes);                                       \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    fuzz_one(as_bytes(data, size));                                                   \
    return 0;                                                                         \
  }                                                                                   \
  static void fuzz_one(std::string_view bytes)

namespace tracegpu::fuzz {

inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "It is not true that %s\n", property);
  std::abort();
}

inline bool is_utf8(std::string_view text) { return valid_utf8(text) == text; }

inline Fd file_holding(std::string_view bytes) {
  Fd file(memfd_create("input", MFD_CLOEXEC));
  write_all(file.get(), bytes);
  return file;
}

// Deals out the bytes as values, and zeros after their end.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint8_t byte() { return read_at<std::uint8_t>(take(1), 0).value_or(0); }
  // Mostly small, so that handles and addresses meet again.
  std::uint64_t number() {
    const std::uint8_t first = byte();
    return first < 0xf0 ? first : read_at<std::uint64_t>(take(8), 0).value_or(0);
  }
  template <std::size_t Size, class Byte>
  void fill(Byte (&buffer)[Size]) {
    std::ranges::copy(take(std::min<std::uint64_t>(number(), Size)), buffer);
  }

 private:
  std::string_view rest_;
};

}  // namespace tracegpu::fuzz
