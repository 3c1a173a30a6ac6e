#include "agent/store/job_names.h"

namespace tracegpu {

JobNames::JobNames(Labels labels, std::string run_id)
    : slurm_job(std::move(labels.slurm_job)),
      run_id(std::move(run_id)),
      container(std::move(labels.container)),
      pod_uid(std::move(labels.pod_uid)) {}

bool JobNames::answers_to(std::string_view typed) const {
  return !typed.empty() &&
         (run_id == typed || slurm_job == typed || abbreviates(typed, pod_uid) || abbreviates(typed, container));
}

std::vector<std::string> JobNames::as_typed() const {
  std::vector<std::string> names{slurm_job, run_id, pod_uid.substr(0, 8), container.substr(0, 12), pod_uid, container};
  std::erase(names, "");
  return names;
}

// A number is more likely a pid or a job than the start of an id.
bool abbreviates(std::string_view start, std::string_view id) {
  const bool is_number = start.find_first_not_of("0123456789") == std::string_view::npos;
  return start.size() >= (is_number ? 8U : 4U) && id.starts_with(start);
}

}  // namespace tracegpu
