// The agent's settings as a TOML file.
#pragma once

#include "agent/settings.h"

namespace tracegpu {

inline constexpr char default_settings_file[] = "/etc/trace-gpu/agent.toml";

// Each throws a usage error that names the file, the line and the key.
void read_settings_file(AgentSettings& settings, const std::string& path);
void parse_settings(AgentSettings& settings, std::string_view text, const std::string& path);

}  // namespace tracegpu
