// The thread ran, or called, code that had been unmapped.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict code_unloaded(const Case& it) {
  const Unmapping* gone = it.site.unmapping;
  const Mapping* was = it.site.was;
  if (was == nullptr || gone->how != Removal::munmap) return std::nullopt;
  const auto is_code = [](const Mapping& mapping) { return mapping.protection.find('x') != std::string::npos; };
  const bool ran_it = it.fault->access == "fetch" && is_code(*was);
  // munmap takes a library's pages in no set order, so a thread inside it can fault on its data first.
  const bool was_inside = std::ranges::any_of(
      gone->was, [&](const Mapping& m) { return is_code(m) && m.range.contains(it.fault->snapshot.pc); });
  if (!ran_it && !was_inside) return std::nullopt;
  const std::string code = was->path.empty() ? "generated code" : std::string(base_name(was->path));
  return it.needing_history(
      {.id = "code-unloaded",
       .summary = fmt::format("it jumped into {}, which had been unloaded", code),
       .evidence = {fmt::format("It {}, which was in {}.", it.access(), describe(*was)),
                    Evidence(citation_of(*gone), fmt::format("Thread {} unmapped that {}{}.", gone->tid,
                                                             it.ago(gone->time), it.from(gone->stack)))},
       .advice = "stop the library's threads and drop its callbacks before dlclose, or load it with RTLD_NODELETE.",
       .explains = {"use-after-unmap", "concurrent-access"}});
}

}  // namespace tracegpu::rules
