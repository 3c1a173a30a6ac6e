// A GPU core dump shows the kernel that faulted.
#include <fmt/format.h>

#include "diagnose/rule_list.h"
#include "timeline/cuda/kernel_name.h"
#include "timeline/cuda/suspects.h"

namespace tracegpu::rules {
namespace {

// The launch is on record only by its kernel's name, and has a stack only if it was itself told of the error.
void add_launch(const Case& it, const GpuFault& fault, Finding& finding) {
  const CudaStickyError* error = it.incident.sticky_error();
  if (error == nullptr) return;
  const CudaSuspects suspects = find_suspects(it.process.cuda, *error);
  const Frame* line = it.crashed_stack() != nullptr ? users_line(it.crashed_stack()->frames) : nullptr;
  if (const CudaCall* launch = suspects.culprit) {
    finding.evidence.push_back(
        Evidence(citation_of(it.process, *launch),
                 fmt::format("Thread {} launched it{}.", launch->tid,
                             line != nullptr && launch->tid == error->call.tid ? " in " + describe(*line) : "")));
    return;
  }
  std::vector<const CudaCall*> launches;
  std::ranges::copy_if(suspects.unfinished, std::back_inserter(launches), [&](const CudaCall* call) {
    return !call->kernel.empty() && call->kernel.substr(0, 255) == fault.symbol.substr(0, 255);
  });
  if (!launches.empty()) {
    const CudaCall& last = *launches.back();
    finding.evidence.push_back(
        Evidence(citation_of(it.process, last),
                 launches.size() == 1 && !suspects.may_be_cut
                     ? fmt::format("Thread {} launched it {}.", last.tid, it.ago(last.began))
                     : fmt::format("It had several launches that may not have finished. Thread {} made the last, {}.",
                                   last.tid, it.ago(last.began))));
  }
  finding.evidence.push_back(
      Evidence(citation_of(it.process, error->call),
               fmt::format("The job learnt of the fault later, from {}{}.",
                           error->call.asks_for_text ? "a call that was not seen" : error->call.name,
                           line != nullptr ? " in " + describe(*line) : "")));
}

}  // namespace

Verdict gpu_kernel_fault(const Case& it) {
  const Stack* stack = it.gpu_stack;
  if (stack == nullptr || !stack->gpu || it.ended_from_outside()) return std::nullopt;
  const GpuFault& fault = *stack->gpu;
  const GpuException exception = meaning_of_gpu_exception(fault.exception);
  const auto site = std::ranges::find_if(stack->frames, [](const Frame& frame) { return frame.line > 0; });
  const bool has_line = site != stack->frames.end();
  const std::string kernel = fault.symbol.empty() ? "a kernel" : "the kernel " + kernel_name(fault.symbol);
  // The driver aborts after a dump unless it is told not to. Any other failure may have a cause of its own.
  const bool is_its_effect = it.incident.is<CudaError>() || it.aborted();
  Finding finding{
      .id = "gpu-kernel-fault",
      .confidence = is_its_effect ? Confidence::observed : Confidence::likely,
      .summary = fmt::format(
          "{} {}{}", kernel, exception.words,
          has_line ? fmt::format(", {} {}", fault.has_exact_pc ? "at" : "at or shortly before", place_of(*site)) : ""),
      .advice = fmt::format(
          "{}{}",
          exception.is_bug
              ? "check what that kernel is given, such as its indexes, sizes and pointers."
              : "check that the kernel was built for this GPU. If it fails on only one GPU, suspect that GPU.",
          has_line ? "" : " To get its line, build it with -lineinfo."),
      .explains = {"cuda-sticky-error", "cuda-kernel-failed", "last-words"},
      .blame = exception.is_bug ? Blame::job : Blame::unknown};
  // A GPU that is failing makes sound kernels fault.
  if (const Verdict xid = gpu_xid(it); xid && xid->blame == Blame::host) finding.confidence = Confidence::possible;

  // The hardware stops a whole warp, and does not say which of its threads was at fault.
  std::string where = fmt::format("The GPU reported \"{}\" on device {}", exception.name, fault.device);
  if (fault.block && fault.thread)
    where += fmt::format(", in block {}, in the warp of thread {}", describe(*fault.block), describe(*fault.thread));
  if (fault.grid_size && fault.block_size)
    where += fmt::format(". The launch had {} blocks of {} threads", describe(*fault.grid_size),
                         describe(*fault.block_size));
  if (fault.warps > 1) where += fmt::format(". In all, {} warps had faulted", fault.warps);
  finding.evidence.emplace_back(Citation{it.process.pid(), {}, it.process.cuda.dump->time}, where + ".");
  std::vector<std::string> calls;
  for (const Frame& frame : stack->frames) {
    if (!frame.function.empty()) calls.push_back(frame.line > 0 ? describe(frame) : short_name(frame));
  }
  if (calls.size() > 1) finding.evidence.emplace_back(fmt::format("It was in {}.", fmt::join(calls, ", called from ")));
  add_launch(it, fault, finding);
  finding.evidence.emplace_back(fmt::format("This is from the GPU core dump {}{}.", it.process.cuda.dump->path,
                                            stack->cut.empty() ? "" : ", though " + stack->cut));
  return finding;
}

}  // namespace tracegpu::rules
