// A job's messages and command lines, as their secrets are masked.
// Needs: capture/secrets/
#include "capture/secrets/mask.h"
#include "fuzz.h"

using namespace tracegpu;

FUZZ_TARGET(bytes) {
  const std::string masked = with_secrets_masked(bytes);
  fuzz::require(masked == bytes || masked.find("***") != std::string::npos, "text changes only where it is masked");
  const auto arguments = split(bytes, '\0');
  fuzz::require(with_secrets_masked(arguments).size() == arguments.size(), "no argument is lost");
}
