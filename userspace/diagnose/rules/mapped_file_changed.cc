// A mapped file, such as a loaded library, was truncated or overwritten in place.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

// A file's times can lag the clock by a tick.
constexpr Duration tick = 20ms;

Verdict truncated(const Case& it) {
  if (it.incident.signal() != SIGBUS || !it.site.mapping || !it.site.file) return std::nullopt;
  const Mapping& mapping = *it.site.mapping;
  const FileAtFault& file = *it.site.file;
  const std::uint64_t offset = mapping.offset + (*it.address - mapping.range.start);
  const Time modified = it.timeline.header().started + Duration{file.modified_ns - it.timeline.header().wall_clock_ns};
  // A file that has not changed was too short from the start.
  if (offset < file.size || (!mapping.older_than_trace && modified < mapping.since - tick)) return std::nullopt;
  const bool changed_since = modified > mapping.since + 1ms;
  return Finding{.id = "mapped-file-changed",
                 .confidence = changed_since ? Confidence::likely : Confidence::possible,
                 .summary = changed_since ? "a mapped file seems to have been truncated"
                                          : "a mapped file was truncated, or was never as long as its mapping",
                 .evidence = {fmt::format("It {}, {} into {}, but the file had only {}.", it.access(),
                                          format_size(offset), describe(mapping), format_size(file.size)),
                              Evidence({.pid = it.process.pid(), .time = modified},
                                       fmt::format("The file was last changed {}.", it.ago(modified)))},
                 .advice = "replace a file that is in use by writing a new one and renaming it, never in place."};
}

Verdict rewritten(const Case& it) {
  if (it.fault == nullptr) return std::nullopt;
  Verdict verdict;
  for (const CodeChanged& changed : it.process.changed_code) {
    if (changed.modified > it.incident.time + tick) continue;
    const std::string_view name = base_name(changed.path);
    const auto innermost = it.frames.begin() + std::min<std::ptrdiff_t>(3, std::ssize(it.frames));
    const bool involved = std::any_of(it.frames.begin(), innermost, [&](const Frame& f) { return f.module == name; }) ||
                          (it.site.mapping && it.site.mapping->path == changed.path);
    // Truncation discards the relocated pages, so the next call through the GOT goes to an address within the file.
    const bool unrelocated =
        it.address && it.fault->access == "fetch" && number(*it.address) != 0 && number(*it.address) < changed.size;
    const bool telltale = unrelocated || it.incident.signal() == SIGBUS || it.incident.signal() == SIGILL;
    Finding finding{
        .id = "mapped-file-changed",
        .confidence = involved && telltale      ? Confidence::observed
                      : involved || unrelocated ? Confidence::likely
                                                : Confidence::possible,
        .summary = fmt::format("{} was written to in place while it was loaded", name),
        .evidence = {Evidence(
            {.pid = it.process.pid(), .time = changed.modified},
            fmt::format("{} was modified {}, after it had been mapped.", changed.path, it.ago(changed.modified)))},
        .advice =
            "install a new version with mv or install, which replace the file. cp rewrites it under running processes.",
        .explains = {"concurrent-access", "illegal-instruction", "no-access-mapping"}};
    if (unrelocated) {
      finding.evidence.push_back(
          fmt::format("It {}, an address that the loader had adjusted and the write had reset. That happens even if "
                      "the new file is identical.",
                      it.access()));
      finding.explains.emplace_back("null-pointer");
    } else if (involved) {
      finding.evidence.emplace_back("The crash was in that file's code, or in a call that it made.");
    }
    if (!verdict || finding.confidence < verdict->confidence) verdict = finding;
  }
  return verdict;
}

}  // namespace

Verdict mapped_file_changed(const Case& it) {
  Verdict verdict = rewritten(it);
  return verdict && verdict->confidence != Confidence::possible ? verdict : truncated(it) ? truncated(it) : verdict;
}

}  // namespace tracegpu::rules
