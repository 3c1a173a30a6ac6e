// An error ruined a CUDA context.
#include <fmt/format.h>

#include "diagnose/rule.h"
#include "timeline/cuda_codes.h"
#include "timeline/cuda_view.h"

namespace tracegpu::rules {

Verdict cuda_sticky_error(const Case& it) {
  const CudaRuin* ruin = it.incident.ruin;
  for (const CudaRuin& earlier : it.process.cuda.ruins) {
    const bool stands =
        earlier.call.began <= it.incident.time && (!earlier.repaired || *earlier.repaired > it.incident.time);
    if (ruin == nullptr && stands && it.incident.kind == IncidentKind::crash && !it.ended_from_outside())
      ruin = &earlier;
  }
  if (ruin == nullptr) return std::nullopt;
  const int result = ruin->call.result.value_or(0);
  Finding finding{
      .id = "cuda-sticky-error",
      .confidence = ruin == it.incident.ruin ? Confidence::observed
                    : it.aborted()           ? Confidence::likely
                                             : Confidence::possible,
      .summary = fmt::format("its CUDA context was ruined: {}", meaning_of_ruin(result)),
      .evidence = {it.citing(
          citation_of(it.process, ruin->call),
          fmt::format(
              "{} returned {} in thread {}. The call that reports such an error is usually later than its cause.",
              ruin->call.name, cuda_result_name(result), ruin->call.tid))},
      .advice =
          "the process must be restarted. To find the kernel, run with CUDA_LAUNCH_BLOCKING=1 or under "
          "compute-sanitizer."};
  std::vector<std::string> suspects;
  for (const CudaCall* call : unsynchronized_work(*ruin)) {
    const std::string name = call->kernel.empty() ? call->name : kernel_name(call->kernel);
    if (std::ranges::count(suspects, name) == 0) suspects.push_back(name);
  }
  if (suspects.size() > 5) {
    suspects.resize(5);
    suspects.emplace_back("more");
  }
  if (!suspects.empty())
    finding.evidence.push_back(fmt::format("Queued since the last good synchronize: {}.", fmt::join(suspects, ", ")));
  return finding;
}

}  // namespace tracegpu::rules
