#include "agent/store/occurrence.h"

#include "timeline/signals.h"

namespace tracegpu {

Occurrence describe_occurrence(const Header& header, const Incident& incident, std::uint32_t owner) {
  const Process& process = *incident.process;
  Occurrence occurrence{.time = WallTime{Duration{header.wall_clock_ns} + (incident.time - header.started)},
                        .host = header.host,
                        .kind = std::string(incident.kind_name()),
                        .signal = incident.signal() != 0 ? signal_name(incident.signal()) : "",
                        .pid = number(process.pid()),
                        .comm = process.name,
                        .uid = owner,
                        .labels = labels_of(process.program),
                        .job_id = process.program.job_id,
                        .rank = process.program.rank,
                        .signature = incident.signature,
                        .blame = std::string(blame_name(incident.blame)),
                        .action = std::string(action_name(incident.action)),
                        .root = incident.root};
  if (incident.findings.empty()) return occurrence;
  const Finding& best = incident.findings.front();
  occurrence.finding = best.id;
  occurrence.confidence = confidence_name(best.confidence);
  occurrence.summary = best.summary;
  return occurrence;
}

}  // namespace tracegpu
