// A library needs a version of another, and an older copy of that one had been loaded first.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/libraries.h"

namespace tracegpu::rules {

Verdict wrong_library(const Case& it) {
  const auto clash = version_clash_of(it.incident);
  if (!clash) return std::nullopt;
  const Mapping& loaded = *clash->loaded;
  Finding finding{
      .id = "wrong-library",
      .summary = fmt::format("{} needs {}, and the copy that was already loaded, {}, lacks it",
                             base_name(clash->wanter), clash->version, loaded.path),
      .advice = fmt::format("a process keeps the first copy that it loads. Load the one that {} was built for first: "
                            "change the order of the imports, or put its folder at the start of LD_LIBRARY_PATH.",
                            base_name(clash->wanter))};
  const Stack* stack = clash->load != nullptr ? it.timeline.stack(clash->load->stack) : nullptr;
  const Frame* line = stack != nullptr ? loading_line(*stack) : nullptr;
  // The linker maps the file that was asked for, and then at once those that it needs.
  const Mapping* first = nullptr;
  for (const auto& [start, mapping] : it.process.memory.content().mappings) {
    const Duration before = loaded.since - mapping.since;
    if (mapping.protection.find('x') != std::string::npos && mapping.inode != 0 && before > 0s && before < 100ms &&
        !base_name(mapping.path).starts_with("lib") && (first == nullptr || mapping.since > first->since))
      first = &mapping;
  }
  if (line != nullptr) {
    finding.evidence.emplace_back(
        Citation{it.process.pid(), clash->load->tid, clash->load->time},
        fmt::format("That copy came in{} at the import in {}, {}.",
                    first != nullptr ? " with " + first->path + "," : "", describe(*line), it.ago(loaded.since)));
  } else if (!loaded.older_than_trace && it.process.executed && loaded.since - *it.process.executed < 100ms) {
    finding.evidence.emplace_back("That copy was loaded as the program started.");
  }
  return outside_finding(it, std::move(finding));
}

}  // namespace tracegpu::rules
