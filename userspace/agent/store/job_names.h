// The names by which `--job` can pick a job.
#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "timeline/labels.h"

namespace tracegpu {

// Each is empty if it does not apply. Two processes are of one job if all are equal.
struct JobNames {
  JobNames(Labels labels, std::string run_id);

  bool empty() const { return *this == JobNames({}, {}); }
  // Whether a user who types this means it.
  bool answers_to(std::string_view typed) const;
  // Each name, the surest first, and the starts of the long ones as `list` shows them.
  std::vector<std::string> as_typed() const;
  auto operator<=>(const JobNames&) const = default;  // NOLINT(modernize-use-nullptr)

  std::string slurm_job;
  std::string run_id;
  std::string container;
  std::string pod_uid;
};

// Whether `start` is enough of `id` to stand for it.
bool abbreviates(std::string_view start, std::string_view id);

}  // namespace tracegpu
