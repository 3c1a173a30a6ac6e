// It read a file that another process was still writing, had cut short, or had left half written.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"
#include "incidents/endings/complaint.h"
#include "timeline/signals.h"

namespace tracegpu::rules {
namespace {

// The file that the failing line had opened, or else the last one that its message names.
const OutsideCall* fresh_file_read(const Case& it) {
  const auto* raised = std::get_if<Exception>(&it.incident.what);
  const Frame* line = raised != nullptr ? users_line(raised->traceback->frames) : nullptr;
  const std::string words = words_of(it.incident);
  const OutsideCall* read = nullptr;
  for (const OutsideCall& call : it.process.calls) {
    if (call.act != Act::opened_fresh || call.time > it.incident.time || it.incident.time - call.time > 1min) continue;
    const Frame* opener = call.line.frames.empty() ? nullptr : &call.line.frames.back();
    if (words.find(call.path) != std::string::npos ||
        (line != nullptr && opener != nullptr && opener->file == line->file && opener->function == line->function &&
         opener->line <= line->line && line->line - opener->line <= 3))
      read = &call;
  }
  return read;
}

}  // namespace

Verdict file_unfinished(const Case& it) {
  const OutsideCall* read = read_bad_data(it) ? fresh_file_read(it) : nullptr;
  if (read == nullptr) return std::nullopt;
  Finding finding{.id = "file-unfinished",
                  .confidence = Confidence::likely,
                  .advice =
                      "write to another name and rename it when it is complete, and have the readers wait for that, "
                      "for example at a barrier."};
  // A program may close the descriptor that it opened and write to a copy, so on this host the kernel's word counts.
  const auto was_writing = [&](const PlacedCall& each) {
    const bool kernel_knows = each.timeline == &it.timeline && each.time < read->time;
    return each.ended > read->time && (kernel_knows ? read->has_writer : each.closed > read->time);
  };
  for (const PlacedCall& each : calls_on_files(it, [&](const OutsideCall& act) {
         return act.path == read->path && (act.act == Act::opened_to_write || act.act == Act::truncated);
       })) {
    if (each.time > it.incident.time) break;
    const std::string who =
        each.process == &it.process ? "the process itself" : name_of(each, it.timeline, it.incident);
    if (each.call->act == Act::truncated) {
      if (each.time < read->time) continue;
      finding.summary = fmt::format("{} truncated {} while it was being read", who, read->path);
      finding.evidence = {evidence_of(it, each, "truncated it")};
    } else if (was_writing(each)) {
      if (!finding.summary.empty() && each.closed <= read->time) continue;
      finding.summary = fmt::format("{} was still writing {}", who, read->path);
      finding.evidence = {evidence_of(it, each, "opened it for writing")};
    } else if (each.closed == Time::max() && each.ended <= read->time && each.process->fatal_signal() != 0) {
      finding.summary = fmt::format("{} died of {} while it was writing {}", who,
                                    signal_name(each.process->fatal_signal()), read->path);
      finding.evidence = {evidence_of(it, each, "opened it for writing, and never closed it")};
    } else if (each.closed != Time::max() && !read->has_writer) {
      finding.summary.clear();  // it has been written whole since
    }
  }
  if (finding.summary.empty() && !read->has_writer) return std::nullopt;
  if (finding.summary.empty()) {
    finding.summary = fmt::format("a process of this host still had {} open for writing", read->path);
    finding.evidence = {};
    finding.confidence = Confidence::possible;
    finding.outranks_symptoms = true;
  }
  finding.evidence.emplace_back(Citation{it.process.pid(), read->tid, read->time},
                                fmt::format("The file had {} when this process opened it{}, {}.",
                                            format_size(read->size), at_line(*read), it.ago(read->time)));
  return it.needing_history(outside_finding(it, std::move(finding)));
}

}  // namespace tracegpu::rules
