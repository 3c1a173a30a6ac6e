// A site's file of known failures.
// Needs: diagnose
#include "base/error.h"
#include "fuzz.h"
#include "knowledge/knowledge.h"

using namespace tracegpu;

FUZZ_TARGET(bytes) {
  try {
    for (const KnownFailure& row : parse_knowledge(bytes, "site.toml").failures)
      fuzz::require(!row.id.empty() && !row.fix.empty(), "a row that is taken has an id and a fix");
  } catch (const Error& refusal) {
    fuzz::require(refusal.status() == ExitStatus::usage && std::string_view(refusal.what()).starts_with("site.toml"),
                  "a refusal has status 2 and names the file");
  }
}
