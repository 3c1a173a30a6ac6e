// Headers and events as lines of JSON. docs/reference/formats.md describes them.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "timeline/events.h"

namespace tracegpu {

inline constexpr int recording_format = 1;

struct MalformedLine : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The line is sound, but a field of it holds a value that a later release added.
struct UnknownValue : MalformedLine {
  using MalformedLine::MalformedLine;
};

// Each ends with a newline.
std::string encode(const Header& header);
std::string encode(const Event& event);

// The format version that a first line declares, or none if it is not a recording's.
std::optional<std::int64_t> declared_format(std::string_view line);
// These throw MalformedLine. An event of a kind that a later release added gives none.
Header decode_header(std::string_view line);
std::optional<Event> decode_event(std::string_view line);

}  // namespace tracegpu
