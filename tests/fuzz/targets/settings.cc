// The agent's settings file.
// Needs: agent
#include "agent/settings.h"
#include "base/error.h"
#include "fuzz.h"

using namespace tracegpu;

FUZZ_TARGET(bytes) {
  AgentSettings settings;
  try {
    parse_settings(settings_of(settings), bytes, "agent.toml");
    fuzz::require(!settings.store.empty() && settings.limits.size > 0, "the settings that are taken can be used");
  } catch (const Error& refusal) {
    fuzz::require(refusal.status() == ExitStatus::usage && std::string_view(refusal.what()).starts_with("agent.toml"),
                  "a refusal has status 2 and names the file");
  }
}
