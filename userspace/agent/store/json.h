// The JSON of the store: its index files, the agent's log, and `list --json`. All three share an occurrence's keys.
#pragma once

#include <optional>
#include <string_view>

#include "agent/store/occurrence.h"

namespace tracegpu {

std::string encode_index(const Group& group);
// None if it is damaged, or from a later release.
std::optional<Group> decode_index(std::string_view text);

// One line. `count` is that of its signature so far, and `error` why it could not be saved.
std::string log_line(const Occurrence& occurrence, std::uint64_t count, const std::string& error);
// `job_state` is empty unless a job was asked for.
std::string list_json(const std::vector<Group>& groups, std::string_view job_state);

}  // namespace tracegpu
