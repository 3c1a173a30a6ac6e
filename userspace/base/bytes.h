// Checked reads of plain structs from bytes that we do not control.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace tracegpu {

template <class T>
std::optional<T> read_at(std::string_view bytes, std::uint64_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

inline std::string_view as_bytes(const void* data, std::size_t size) { return {static_cast<const char*>(data), size}; }

// A fixed buffer's text, whether or not it ends in a NUL.
template <std::size_t Size>
std::string_view text_in(const char (&buffer)[Size]) {
  return {buffer, strnlen(buffer, Size)};
}

}  // namespace tracegpu
