#include "phrases/calls.h"

#include <fmt/format.h>

#include <cstring>

#include "base/text.h"
#include "incidents/job/job.h"
#include "phrases/threads.h"

namespace tracegpu {

std::string error_name(int error) {
  if (error == end_of_stream) return "end-of-stream";
  if (error == gave_up) return "no-answer";
  const char* name = strerrorname_np(error);
  return name != nullptr ? name : std::to_string(error);
}

std::string describe(const OutsideCall& failed) {
  const std::string& subject = !failed.path.empty() ? failed.path : failed.peer.empty() ? failed.local : failed.peer;
  if (failed.error == end_of_stream)
    return fmt::format("{} found that {} had closed the connection", failed.name, subject);
  if (failed.error == gave_up) return fmt::format("connect to {} had no answer, and was given up", subject);
  const char* preposition = failed.name == "connect" || failed.name == "bind" ? " to "
                            : failed.path.empty()                             ? " with "
                                                                              : " on ";
  return fmt::format("{}{}{} failed with {} ({})", failed.name, subject.empty() ? "" : preposition, subject,
                     error_name(failed.error), strerror(failed.error));
}

std::string at_line(const OutsideCall& call) {
  return call.line.frames.empty() ? "" : ", in " + describe(call.line.frames.back());
}

std::string describe(const Mount& mount) {
  const std::string size = mount.size != 0 ? " of " + format_size(mount.size) : "";
  const bool names_source = mount.source.find_first_of("/:") != std::string::npos;
  return fmt::format("{} ({}{}{})", mount.point, mount.type, size, names_source ? " from " + mount.source : "");
}

std::string name_of(const PlacedCall& placed, const Timeline& home, const Incident& incident) {
  const Process& process = *placed.process;
  if (&process == incident.process) return "it";
  const std::string& host = placed.timeline->header().host;
  const std::string where = host == home.header().host ? "" : " on " + host;
  if (!process.program.rank) return process_name(process) + where;
  const std::string helper = leads_rank(*placed.timeline, process) ? "" : "'s " + process_name(process);
  return fmt::format("rank {}{}{}", *process.program.rank, helper, where);
}

std::string describe(const FabricPort& port) {
  std::vector<std::string> rises;
  rises.reserve(port.rises.size());
  for (const CounterRise& rise : port.rises) rises.push_back(fmt::format("{} rose by {}", rise.name, rise.by));
  return fmt::format("port {} of {} {}{}", port.number, port.device,
                     port.is_active            ? "is up"
                     : port.was_active == true ? "went down"
                                               : "is down",
                     rises.empty() ? "" : ", and " + listed(rises, 3));
}

}  // namespace tracegpu
