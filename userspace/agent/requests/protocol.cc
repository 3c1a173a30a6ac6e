#include "agent/requests/protocol.h"

#include <fmt/format.h>

#include "base/text.h"

namespace tracegpu {
namespace {

constexpr std::string_view request_version = "snapshot 1";

}  // namespace

std::string encode_request(const SnapshotRequest& request) {
  return fmt::format("{}\n{}\n{:d}\n{}\n{}", request_version, request.duration.count(), request.last_words,
                     fmt::join(request.pids, ","), printable(request.target));
}

std::optional<SnapshotRequest> decode_request(std::string_view bytes) {
  constexpr std::size_t longest_target = 200;
  const std::vector<std::string_view> lines = split(bytes, '\n');
  if (bytes.size() > SnapshotRequest::most_bytes || lines.size() != 5 || lines[0] != request_version)
    return std::nullopt;
  SnapshotRequest request{Duration{parse_integer<std::int64_t>(lines[1]).value_or(-1)},
                          lines[2] == "1",
                          {},
                          shortened(valid_utf8(lines[4]), longest_target)};
  for (const std::string_view word : split(lines[3], ',')) {
    const int pid = parse_integer<int>(word).value_or(0);
    if (pid <= 0) return std::nullopt;
    request.pids.push_back(Pid{pid});
  }
  const bool is_valid =
      !request.pids.empty() && request.duration >= Duration{} && request.duration <= SnapshotRequest::longest;
  return is_valid ? std::optional(std::move(request)) : std::nullopt;
}

}  // namespace tracegpu
