// The process asked for memory, a mapping or a thread, and one of its limits refused it.
#include "diagnose/abort_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/limits.h"

namespace tracegpu::rules {
namespace {

// What the failure says that it could not get. A thread needs memory and mappings too.
bool wanted(const Case& it, Resource resource) {
  if (!it.known || it.known->confidence == Confidence::possible) return false;
  const Resource lacked = it.known->row->short_of;
  return lacked == Resource::threads || (lacked == Resource::memory && resource != Resource::threads);
}

template <class Counts>
const auto& largest_of(const Counts& counts) {
  return *std::ranges::max_element(counts, {}, &Counts::value_type::second);
}

void add_thread_users(const Case& it, const Limit& limit, std::vector<Evidence>& evidence) {
  const std::uint64_t own = it.process.limits->threads;
  evidence.emplace_back(own >= limit.used
                            ? "All of them were its own."
                            : fmt::format("{} were its own, and {} were other processes'.", own, limit.used - own));
  std::map<std::string, std::size_t> starters, others;
  for (const Thread* thread :
       it.process.threads_at(it.incident.is<Crash>() ? it.incident.time : it.incident.time - 1ms)) {
    const Stack* stack = it.timeline.stack(thread->origin.stack);
    const Frame* site = stack != nullptr && thread->tid != leader_of(it.process.pid()) ? call_site(*stack) : nullptr;
    if (site != nullptr) starters[describe(*site)]++;
  }
  if (!starters.empty()) {
    const auto& [site, count] = largest_of(starters);
    evidence.emplace_back(fmt::format("{} had started {}.", site, count_of(count, "thread")));
  }
  for (const auto& [key, other] : it.timeline.processes()) {
    if (&other != &it.process && other.alive_at(it.incident.time))
      others[other.name] += other.threads_at(it.incident.time).size();
  }
  if (others.empty() || own * 2 > limit.used) return;
  const auto& [name, count] = largest_of(others);
  evidence.emplace_back(
      fmt::format("Of the other traced programs, {} had the most, with {}.", name, count_of(count, "thread")));
}

void add_memory_users(const Case& it, const Limit& limit, std::vector<Evidence>& evidence) {
  const bool by_size = kind_of(limit).resource == Resource::memory;
  std::map<std::string, std::uint64_t> users;
  for (const auto& [start, mapping] : it.process.memory.content().mappings) {
    const bool is_file = mapping.inode != 0;
    if (limit.name == "RLIMIT_DATA" && !(mapping.protection.starts_with("rw") && mapping.protection.ends_with('p')))
      continue;
    const std::string user = is_file                                 ? mapping.path
                             : mapping.protection.starts_with("---") ? "reserved address space, such as malloc's arenas"
                                                                     : "the heap, stacks and other anonymous memory";
    users[is_file || by_size ? user : "anonymous memory"] += by_size ? mapping.range.size() : 1;
  }
  if (users.empty() || limit.used < limit.limit / 4) return;
  const auto& [user, amount] = largest_of(users);
  // The recorded mappings can be incomplete, so they are named only where they account for much of the use.
  if (amount * 4 >= limit.used)
    evidence.emplace_back(
        fmt::format("The largest share, {}, was {}.", amount_of(limit, std::min(amount, limit.used)), user));
}

std::optional<Confidence> confidence_in(const Case& it, const Limit& limit, const MemoryRequest* refused) {
  const Resource resource = kind_of(limit).resource;
  if (resource == Resource::other) return std::nullopt;
  if (wanted(it, resource)) {
    if (refused != nullptr || (is_reached(limit) && limit.used >= limit.limit)) return it.known->confidence;
    // Other threads can end between the refusal and the death.
    const bool is_near = resource == Resource::threads && limit.used >= limit.limit - limit.limit / 16;
    return is_reached(limit) || is_near ? std::optional(Confidence::likely) : std::nullopt;
  }
  // A program can do without what it was refused, and then fail for a reason that it states.
  if ((refused == nullptr && !is_reached(limit)) || (it.known && it.known->confidence != Confidence::possible))
    return std::nullopt;
  const bool used_the_null = refused != nullptr && it.near_null() && it.incident.time - refused->time < 100ms;
  // A healthy process can sit at a limit on memory or threads, but it never holds every mapping that it may.
  const bool is_out_of_mappings = resource == Resource::mappings && limit.used >= limit.limit;
  return used_the_null || is_out_of_mappings ? Confidence::likely : Confidence::possible;
}

Finding blaming_limit(const Case& it, const Limit& limit, const MemoryRequest* refused, Confidence confidence) {
  const LimitKind& kind = kind_of(limit);
  Finding finding{.id = "limit-reached",
                  .confidence = confidence,
                  .summary = fmt::format("it ran into the limit of {} on {} ({})", amount_of(limit, limit.limit),
                                         kind.counts, label_of(limit)),
                  .advice = std::string(kind.how_to_raise) + ".",
                  .explains = {"last-words", "null-pointer", "failed-exit"},
                  .outranks_symptoms = is_reached(limit)};
  const std::string used = amount_of(limit, limit.used);
  if (refused != nullptr) {
    finding.evidence.emplace_back(Citation{it.process.pid(), refused->tid, refused->time},
                                  fmt::format("With {} in use, it was refused {} more, {}.", used,
                                              format_size(refused->size), it.ago(refused->time)));
  } else {
    finding.evidence.emplace_back(fmt::format("{} were in use as it died.", used));
  }
  (kind.resource == Resource::threads ? add_thread_users : add_memory_users)(it, limit, finding.evidence);
  if (it.near_null())
    finding.evidence.emplace_back(fmt::format("It then {}, as if it had not checked for failure.", it.access()));
  if (it.known) finding.explains.push_back(it.known->row->id);
  if (it.last_words) finding.evidence.emplace_back(sentence_about(*it.last_words));
  std::ranges::move(surroundings_of(it, it.last_words), std::back_inserter(finding.evidence));
  return finding;
}

}  // namespace

Verdict limit_reached(const Case& it) {
  if (!it.process.limits || it.ended_from_outside()) return std::nullopt;
  const MemoryRequest* request = last_request(it);
  // With no limit, a request for more than the host has would have failed too.
  if (request != nullptr && request->size > it.process.limits->host_memory) return std::nullopt;
  Verdict best;
  for (const Limit& limit : it.process.limits->all) {
    const MemoryRequest* refused = request != nullptr && request->refused_by == limit.name ? request : nullptr;
    const auto confidence = confidence_in(it, limit, refused);
    if (confidence && (!best || *confidence < best->confidence)) best = blaming_limit(it, limit, refused, *confidence);
  }
  return best;
}

}  // namespace tracegpu::rules
