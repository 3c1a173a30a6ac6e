#include "capture/outside/mount_table.h"

#include <algorithm>

#include "base/handles.h"
#include "base/text.h"
#include "capture/secrets/mask.h"

namespace tracegpu {
namespace {

// The kernel writes a space as \040.
std::string without_octal_escapes(std::string_view field) {
  std::string text;
  for (std::size_t i = 0; i < field.size(); i++) {
    const auto code = field[i] == '\\' ? parse_integer<int>(field.substr(i + 1, 3), 8) : std::nullopt;
    text += code ? static_cast<char>(*code) : field[i];
    i += code ? 3 : 0;
  }
  return with_secrets_masked(valid_utf8(text));
}

}  // namespace

std::vector<Mount> read_mounts(const std::string& mountinfo) {
  constexpr std::size_t point_field = 4, options_field = 5;
  std::vector<Mount> mounts;
  const std::string lines = read_file(mountinfo).value_or("");
  for (const std::string_view line : split(lines, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < options_field + 5) continue;
    Mount mount{without_octal_escapes(fields[point_field]), valid_utf8(fields.end()[-3]),
                without_octal_escapes(fields.end()[-2])};
    for (const std::string_view option : split(fields.back(), ',')) {
      if (option.starts_with("size=")) mount.size = parse_size(option.substr(5)).value_or(0);
      if (option == "ro" || option == "emergency_ro") mount.went_read_only = fields[options_field].starts_with("rw");
    }
    mounts.push_back(std::move(mount));
  }
  return mounts;
}

std::optional<Mount> mount_of(const std::vector<Mount>& mounts, std::string_view path) {
  const Mount* deepest = nullptr;
  for (const Mount& mount : mounts) {
    // A later mount hides an earlier one at the same point.
    if (is_within(path, mount.point) && (deepest == nullptr || mount.point.size() >= deepest->point.size()))
      deepest = &mount;
  }
  return deepest != nullptr ? std::optional(*deepest) : std::nullopt;
}

}  // namespace tracegpu
