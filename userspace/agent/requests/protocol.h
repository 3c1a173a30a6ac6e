// How a user with no privileges asks the agent for a snapshot. The client sends one request and closes its side. The
// answer is one byte that says what follows, and then a recording or the words of a refusal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/handles.h"

namespace tracegpu {

inline constexpr char socket_in_store[] = "agent.socket";
inline constexpr char answer_is_recording = 'R';
inline constexpr char answer_is_refusal = 'E';

struct SnapshotRequest {
  static constexpr std::size_t most_bytes = 32 << 10;
  static constexpr Duration longest = std::chrono::seconds(30);

  Duration duration{};
  bool last_words = true;
  std::vector<Pid> pids;
  std::string target;  // in words
};

std::string encode_request(const SnapshotRequest& request);
// None unless it is well formed and within the limits.
std::optional<SnapshotRequest> decode_request(std::string_view bytes);

}  // namespace tracegpu
