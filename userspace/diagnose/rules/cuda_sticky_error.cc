// A CUDA context has had a sticky error, which every later call in it returns too.
#include <fmt/format.h>

#include "diagnose/rule_list.h"
#include "timeline/cuda/codes.h"
#include "timeline/cuda/kernel_name.h"
#include "timeline/cuda/suspects.h"

namespace tracegpu::rules {
namespace {

// The incident's own, or one that still stood when the process crashed.
const CudaStickyError* sticky_error_of(const Case& it) {
  if (it.incident.sticky_error() != nullptr) return it.incident.sticky_error();
  if (it.ended_from_outside()) return nullptr;
  for (const CudaStickyError& error : it.process.cuda.sticky_errors) {
    if (error.call.began <= it.incident.time && error.repaired.value_or(Time::max()) > it.incident.time) return &error;
  }
  return nullptr;
}

// The user's own line of Python, if there is one. Otherwise it is the frame that called into NVIDIA's libraries.
const Frame* caller_of_cuda(const Stack& stack) {
  const auto own = std::ranges::find_if(stack.frames, [](const Frame& frame) {
    return frame.kind == FrameKind::python && !frame.file.empty() && !is_framework(frame);
  });
  if (own != stack.frames.end()) return &*own;
  const auto outermost = std::find_if(stack.frames.rbegin(), stack.frames.rend(),
                                      [](const Frame& frame) { return frame.module.starts_with("libcuda"); });
  const auto caller = std::find_if_not(outermost.base(), stack.frames.end(), is_runtime);
  return caller != stack.frames.end() && caller->module != "libtrace-gpu-cupti.so" ? &*caller : nullptr;
}

std::string name_of_work(const CudaCall& call) { return call.kernel.empty() ? call.name : kernel_name(call.kernel); }

// "the kernel demo::scale".
std::string what_was_launched(const CudaCall& launch) {
  if (launch.name == "cuGraphLaunch") return "a kernel in the graph that was launched";
  return launch.kernel.empty() ? "the kernel that was launched" : "the kernel " + kernel_name(launch.kernel);
}

std::string list_newest_first(const std::vector<const CudaCall*>& work) {
  constexpr std::size_t most_named = 5;
  std::vector<std::string> names;
  std::size_t unnamed = 0;
  std::for_each(work.rbegin(), work.rend(), [&](const CudaCall* call) {
    std::string name = name_of_work(*call);
    if (std::ranges::count(names, name) > 0) return;
    if (names.size() < most_named) return names.push_back(std::move(name));
    unnamed++;
  });
  if (unnamed > 0) names.push_back("and " + count_of(unnamed, "older call"));
  return fmt::format("{}", fmt::join(names, ", "));
}

void add_suspects(const Case& it, const CudaStickyError& error, const CudaSuspects& suspects, Finding& finding) {
  if (!suspects.unfinished.empty()) {
    finding.evidence.push_back(fmt::format("Queued and not known to have finished, newest first: {}.",
                                           list_newest_first(suspects.unfinished)));
  }
  if (suspects.may_be_cut)
    finding.evidence.emplace_back("That list is cut: the job had queued more than is kept, so the cause may be older.");
  if (!it.process.cuda.recorder.gaps.empty())
    finding.evidence.emplace_back(
        "The record of its CUDA calls has gaps, so the cause may be a launch that was not seen.");
  // A job can set the variable for itself, which only the injected library can see.
  if (is_launch(error.call) && !error.launches_block && !it.process.cuda.recorder.launches_block) {
    finding.evidence.push_back(
        fmt::format("If the job set CUDA_LAUNCH_BLOCKING=1 after it started, the cause is {} by that call.",
                    error.call.kernel.empty() ? "the work launched" : kernel_name(error.call.kernel) + ", launched"));
  }
}

std::string advice_for(const CudaStickyError& error, const CudaSuspects& suspects) {
  const int result = error.call.result.value_or(0);
  if (is_hardware_error(result)) {
    return "this is the hardware's fault, and not the job's. Restart the job, and look in the kernel log for the Xid "
           "that says what the GPU needs.";
  }
  if (!is_caused_by_work(result)) return "the process must be restarted. The cause lies outside it.";
  if (suspects.culprit != nullptr)
    return "check the arguments of that launch, such as its indexes and sizes. compute-sanitizer gives the line in the "
           "kernel.";
  if (error.launches_block) return "the process must be restarted. To find the kernel, run under compute-sanitizer.";
  return "the process must be restarted. To find the kernel, run it under trace-gpu --gpu-dumps, with "
         "CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer.";
}

}  // namespace

Verdict cuda_sticky_error(const Case& it) {
  const CudaStickyError* error = sticky_error_of(it);
  if (error == nullptr) return std::nullopt;
  const CudaCall& call = error->call;
  const int result = call.result.value_or(0);
  const bool is_the_incident = error == it.incident.sticky_error();
  const CudaSuspects suspects = find_suspects(it.process.cuda, *error);
  Finding finding{.id = "cuda-sticky-error",
                  .confidence = is_the_incident && !call.asks_for_text ? Confidence::observed
                                : is_the_incident || it.aborted()      ? Confidence::likely
                                                                       : Confidence::possible,
                  .summary = fmt::format("its CUDA context had a sticky error: {}", meaning_of_sticky_error(result)),
                  .advice = advice_for(*error, suspects)};
  // Other codes, such as "unspecified launch failure", come from bad kernels and bad GPUs alike.
  if (is_hardware_error(result)) {
    finding.blame = Blame::host;
  } else if (is_bug_in_kernel(result)) {
    finding.blame = Blame::job;
  }

  const Stack* stack = is_the_incident && !it.threads.empty() ? it.threads[0].stack : nullptr;
  const Frame* site = stack != nullptr ? caller_of_cuda(*stack) : nullptr;
  std::string report = fmt::format("{} in thread {}{}.", describe_failure(call), call.tid,
                                   site != nullptr ? ", under " + describe(*site) : "");
  if (call.asks_for_text) report += " A job does that to report an error. The call that returned it was not seen.";
  if (is_caused_by_work(result) && suspects.culprit == nullptr)
    report += " Such an error usually comes later than its cause.";
  finding.evidence.push_back(Evidence(citation_of(it.process, call), report));

  if (const CudaCall* culprit = suspects.culprit) {
    finding.evidence.push_back(
        Evidence(citation_of(it.process, *culprit),
                 fmt::format("With CUDA_LAUNCH_BLOCKING=1 each launch waits for its work, so the cause is {}{}.",
                             what_was_launched(*culprit), culprit->kernel.empty() ? " there" : "")));
  } else if (is_caused_by_work(result)) {
    add_suspects(it, *error, suspects, finding);
  }
  return finding;
}

}  // namespace tracegpu::rules
