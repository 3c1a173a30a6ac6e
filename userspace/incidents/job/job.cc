#include "incidents/job/job.h"

#include <fmt/core.h>
#include <algorithm>

#include "base/text.h"
#include "timeline/labels.h"

namespace tracegpu {

bool plays(const Process& process, Role role) {
  const auto& arguments = process.program.arguments;
  return is_known_as(role, process.name) || is_known_as(role, base_name(process.program.path)) ||
         (!arguments.empty() && is_known_as(role, base_name(arguments[0])));
}

bool leads_rank(const Timeline& timeline, const Process& process) {
  if (!process.program.rank) return false;
  const Process* parent = timeline.parent_of(process);
  return parent == nullptr || parent->program.rank != process.program.rank ||
         parent->program.job_id != process.program.job_id;
}

bool was_launched(const Timeline& timeline, const Process& process) {
  const Header& header = timeline.header();
  // Its pid may have been used again since.
  if (std::ranges::count(header.targets, process.pid()) > 0 && !process.fork) return true;
  if (!process.program.placing.under_slurm) return false;
  const Process* parent = timeline.parent_of(process);
  return parent != nullptr ? !parent->program.placing.under_slurm : process.root == process.key;
}

bool carries_job(const Timeline& timeline, const Process& process) {
  return process.cuda.used() || leads_rank(timeline, process) || was_launched(timeline, process);
}

bool share_a_job(const Process& one, const Process& other) {
  const Program &a = one.program, &b = other.program;
  if (a.rank && b.rank && job_of(a) != job_of(b)) return false;
  return one.root == other.root || one.parent == other.parent || (!a.slurm_job.empty() && a.slurm_job == b.slurm_job);
}

const Process* survivor_of(const Timeline& timeline, const Process& process) {
  // A script that goes on after its ranks have failed has only dropped their status.
  const bool is_helper = !carries_job(timeline, process);
  for (const Process* above = timeline.parent_of(process); above != nullptr; above = timeline.parent_of(*above)) {
    const bool outlived_it = ended_well(*above) && (!process.exit || above->exit->time >= process.exit->time);
    if (outlived_it && (!plays(*above, Role::wrapper) || (is_helper && above->root == above->key))) return above;
  }
  return nullptr;
}

const Process* top_through_wrappers(const Timeline& timeline, const Process& process) {
  const Process* top = &process;
  while (const Process* above = timeline.parent_of(*top)) {
    if (!plays(*above, Role::wrapper)) return nullptr;
    top = above;
  }
  return top;
}

bool JobWatch::is_set_off_by(const Event& event) {
  const auto note = [&](const Program& program) {
    if (!program.rank && program.placing.source.empty() && !program.placing.under_slurm) return;
    carriers_.insert(event.pid);
  };
  if (const auto* executed = std::get_if<Executed>(&event.what)) note(executed->program);
  if (const auto* found = std::get_if<ProcessFound>(&event.what)) note(found->program);
  if (std::holds_alternative<CudaRecorder>(event.what) || std::holds_alternative<RankSet>(event.what))
    carriers_.insert(event.pid);
  if (const auto* seen = std::get_if<ExceptionSeen>(&event.what))
    return seen->occasion == Occasion::uncaught && carriers_.contains(event.pid);
  const auto* exited = std::get_if<ProcessExited>(&event.what);
  return exited != nullptr && carriers_.erase(event.pid) > 0 && exited->wait_status.value_or(0) != 0;
}

std::string key_of_job(const Program& program, std::string_view host) {
  if (const std::string slurm_job = labels_of(program).slurm_job; !slurm_job.empty())
    return printable("slurm/" + slurm_job);
  const Placing& placing = program.placing;
  if (placing.source.empty() || (program.job_id.empty() && placing.address.empty())) return {};
  // People type the same run id and port for every job, so only the address tells two of them apart.
  const bool is_local =
      placing.address == "localhost" || placing.address == "::1" || placing.address.starts_with("127.");
  return shortened(
      printable(fmt::format("{}:{}/{}", is_local ? host : placing.address, placing.port.value_or(0), program.job_id)),
      500);
}

}  // namespace tracegpu
