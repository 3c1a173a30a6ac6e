// The process used memory that had been unmapped.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

// Free addresses were nearly all mapped at some time, so a stray pointer often lands in a former mapping too.
std::string reason_to_doubt(const Case& it) {
  const Unmapping& gone = *it.site.unmapping;
  if (!is_pointed_at(it, gone.range))
    return fmt::format("But the pointer itself, {}, was outside that range, so its index may be what is wrong.",
                       hex(it.origin->pointer));
  if (it.incident.time - gone.time > 10min) return "That was long ago, and a stray pointer can land there by chance.";
  if (it.site.was == nullptr) return "What was there is not known.";
  if (it.site.was->protection.starts_with("---")) return "It was only reserved, so nothing was ever stored there.";
  const Address page = arch::page_of(*it.address);
  for (const Address beside : {Address{number(page) - 1}, page + arch::page_size}) {
    const Mapping* neighbour = it.process.memory.mapping_at(beside, it.incident.time);
    if (neighbour == nullptr || !neighbour->protection.starts_with('r')) continue;
    const bool at_its_edge = std::min(*it.address - beside, beside - *it.address) <= 64;
    // A program that trims a mapping, or is given one beside a hole, and then runs off its end.
    const bool trimmed =
        neighbour->since == it.site.was->since && gone.range.size() < 0x10000 && it.incident.time - gone.time > 1s;
    if (at_its_edge && (neighbour->since > gone.time || trimmed))
      return fmt::format("It is also just outside {}, and may be an overrun.", describe(*neighbour));
  }
  return {};
}

// A pointer that was computed elsewhere from a bad index can land anywhere. One that belongs to the buffer has company:
// a register that holds the buffer's start, or a thread that has only just freed it.
bool is_tied_to_the_buffer(const Case& it) {
  const Unmapping& gone = *it.site.unmapping;
  const Duration age = it.incident.time - gone.time;
  if (age > 10s) return false;
  if (gone.range.size() <= 16 * arch::page_size || (it.incident.thread->tid != gone.tid && age < 100ms)) return true;
  const auto is_start = [&](Address value) { return value - gone.range.start < arch::page_size; };
  return is_start(*it.address) || std::ranges::any_of(it.fault->registers, is_start, &Register::value);
}

std::string under_users_line(const Stack* stack) {
  const Frame* line = stack != nullptr ? users_line(stack->frames) : nullptr;
  return line != nullptr && line != call_site(*stack) ? ", under " + describe(*line) : "";
}

}  // namespace

Verdict use_after_unmap(const Case& it) {
  if (it.site.unmapping == nullptr || it.site.unmapping->how == Removal::fork) return std::nullopt;
  const Unmapping& gone = *it.site.unmapping;
  const Mapping* was = it.site.was;
  // The dynamic linker's scratch, which no pointer of the program's ever held.
  if (was != nullptr && was->path.ends_with("/ld.so.cache")) return std::nullopt;
  // A register that holds an address which was freed says nothing if the fault was no access to memory.
  if (!it.address) return std::nullopt;
  const std::string doubt = reason_to_doubt(it);
  const bool moved = gone.how == Removal::mremap;
  const bool own = it.incident.thread->tid == gone.tid;

  Finding finding{
      .id = "use-after-unmap",
      .confidence = !doubt.empty()                        ? Confidence::possible
                    : moved || !is_tied_to_the_buffer(it) ? Confidence::likely
                                                          : Confidence::observed,
      .summary = fmt::format("it {} memory that {} had {}", doubt.empty() ? "used" : "may have used",
                             own                            ? "it"
                             : gone.pid == it.process.pid() ? "another thread"
                                                            : "its parent",
                             moved ? "moved or shrunk" : "freed"),
      .evidence = {fmt::format("It {}{}.", it.access(), was != nullptr ? ", which was in " + describe(*was) : ""),
                   Evidence(citation_of(gone),
                            fmt::format("Thread {} {} that {}{}{}.", gone.tid, moved ? "resized" : "unmapped",
                                        it.ago(gone.time), it.from(gone.stack),
                                        under_users_line(it.timeline.stack(gone.stack))))},
      .advice = moved ? "take the pointer again after each realloc or resize."
                : own ? "keep the buffer alive until its last use. A view or a pointer into it does not keep it alive."
                      : "keep the buffer alive until its last user is done, or protect it with a lock.",
      .explains = {"concurrent-access"}};
  if (!doubt.empty()) finding.evidence.push_back(doubt);
  return it.needing_history(finding);
}

}  // namespace tracegpu::rules
