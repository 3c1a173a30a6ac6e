// One of malloc's own checks failed. The damage was done earlier.
#include <fmt/core.h>

#include "diagnose/abort_evidence.h"
#include "diagnose/circumstances.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict heap_corruption(const Case& it) {
  if (!it.last_words || !tells_of_heap_damage(*it.last_words)) return std::nullopt;
  // A race inside a container says how the heap came to be damaged, and then carries glibc's message itself.
  if (const Verdict race = concurrent_access(it); race && race->confidence != Confidence::possible) return std::nullopt;

  const std::string& message = it.last_words->text;
  Finding finding{.id = "heap-corruption",
                  .summary = "glibc found the heap damaged: " + quote(*it.last_words),
                  .advice = "run it under AddressSanitizer or valgrind, which stop at the first bad write or free."};
  std::string meaning =
      "The damage was done earlier, by a write past the end of a block or to a freed one, or by a second free, so this "
      "code may be innocent.";
  if (message.starts_with("free(): double free detected") || message.ends_with("(fasttop)")) {
    finding.summary = "it freed a block that was already free: " + quote(*it.last_words);
    meaning = "This was the double free. The block's first free came earlier, perhaps from a second owner.";
  } else if (message.ends_with("(): invalid pointer")) {
    finding.summary = "glibc was given a pointer that is not to one of its blocks: " + quote(*it.last_words);
    meaning =
        "The pointer came from another allocator or from inside a block, or an earlier write damaged the block's "
        "header.";
  }
  if (const std::string callers = callers_of_abort(it); !callers.empty())
    finding.evidence.emplace_back(fmt::format("glibc noticed in a call from {}.", callers));
  finding.evidence.emplace_back(meaning);
  if (const auto names = extensions_of(it.process); !names.empty())
    finding.evidence.emplace_back(
        fmt::format("Its own libraries and extensions, most recently loaded first: {}.", list_of_extensions(names)));
  return finding;
}

}  // namespace tracegpu::rules
