// The memory is mapped, but its protection forbids the access. This is a symptom.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict no_access_mapping(const Case& it) {
  if (!it.site.mapping || it.incident.signal() != SIGSEGV || it.incident.code() != SEGV_ACCERR) return std::nullopt;
  const Mapping& mapping = *it.site.mapping;
  const std::string& access = it.fault->access;
  const bool closed = mapping.protection.starts_with("---");
  const char needed = access == "write" ? 'w' : access == "fetch" ? 'x' : 'r';
  if (!closed && (access.empty() || mapping.protection.find(needed) != std::string::npos)) return std::nullopt;

  const bool is_data_file = mapping.protection == "r--s" && !mapping.path.empty();
  Finding finding{.id = "no-access-mapping",
                  .summary = closed          ? "it touched memory that is mapped with no access"
                             : needed == 'x' ? "it jumped to memory that is not code"
                             : is_data_file  ? "it wrote to a file that is mapped read-only"
                                             : "it wrote to read-only memory",
                  .evidence = {fmt::format("It {}, {} into {}.", it.access(),
                                           count_of(*it.address - mapping.range.start, "byte"), describe(mapping))},
                  .explains = {"concurrent-access"},
                  .symptom = true};
  if (closed) {
    finding.advice =
        "find where the pointer came from. Such ranges are guard pages, an allocator's reserve, or GPU memory whose "
        "allocation was not recorded.";
  } else if (needed == 'w' &&
             (mapping.protection.find('x') != std::string::npos || !is_pointed_at(it, mapping.range))) {
    finding.advice =
        "find where the address came from: it is more likely a stray pointer than one that was meant for that memory.";
  } else {
    finding.advice = needed == 'x'
                         ? "look for a corrupt function pointer, or generated code that was not made executable."
                         : "copy the data before changing it, or map it writable.";
  }
  return it.incident.thread->fault_mapping ? finding : it.needing_history(finding);
}

}  // namespace tracegpu::rules
