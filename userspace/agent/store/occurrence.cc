#include "agent/store/occurrence.h"

#include "incidents/job/job.h"
#include "timeline/signals.h"
#include "timeline/wall_time.h"

namespace tracegpu {

namespace {

// A launcher has no rank, and is of the job that it has started.
std::string job_key_of(const Timeline& timeline, const Process& process) {
  std::string key = key_of_job(process.program, timeline.header().host);
  if (!key.empty() || !plays(process, Role::launcher)) return key;
  const std::vector<const Process*> children = timeline.children_of(process);
  const auto latest = std::ranges::max_element(children, {}, [](const Process* child) {
    return std::pair(child->program.rank.has_value(), child->key.started);
  });
  return latest != children.end() ? key_of_job((*latest)->program, timeline.header().host) : key;
}

}  // namespace

Occurrence describe_occurrence(const Timeline& timeline, const Incident& incident, std::uint32_t owner) {
  const Header& header = timeline.header();
  const Process& process = *incident.process;
  Occurrence occurrence{.time = wall_time(header, incident.time),
                        .host = header.host,
                        .kind = std::string(incident.kind_name()),
                        .signal = incident.signal() != 0 ? signal_name(incident.signal()) : "",
                        .pid = number(process.pid()),
                        .comm = process.name,
                        .uid = owner,
                        .labels = labels_of(process.program),
                        .job_id = process.program.job_id,
                        .job_key = job_key_of(timeline, process),
                        .process_started = wall_time(header, process.key.started),
                        .rank = process.program.rank,
                        .signature = incident.signature,
                        .blame = std::string(blame_name(incident.blame)),
                        .action = std::string(action_name(incident.action)),
                        .blamed_host = incident.blamed_host,
                        .blamed_gpu = incident.blamed_gpu,
                        .root = incident.root};
  if (incident.findings.empty()) return occurrence;
  const Finding& best = incident.findings.front();
  occurrence.finding = best.id;
  occurrence.confidence = confidence_name(best.confidence);
  occurrence.summary = best.summary;
  return occurrence;
}

}  // namespace tracegpu
