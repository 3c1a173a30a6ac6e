// NVIDIA's kernel driver logged a fault of this process's work, or of a GPU that it uses.
#include "diagnose/rule_list.h"
#include "timeline/cuda/view.h"
#include "timeline/cuda/xid_address.h"
#include "timeline/cuda/xid_catalog.h"
#include "timeline/cuda/xid_view.h"

namespace tracegpu::rules {
namespace {

bool can_end_a_job(const Case& it, const GpuXid& xid) {
  const XidMeaning meaning = meaning_of(xid);
  if (meaning.action == XidAction::ignore || meaning.action == XidAction::follow_other) return false;
  // A kill tears down the kernels that are running, and the driver may log that as faults.
  return meaning.blame != XidBlame::consequence && !(it.ended_from_outside() && xid.first > it.incident.time);
}

// The process's own fault leads, unless its GPU had failed first: such a failure is followed by Xids that blame the
// application. Among the rest, one that is known to be grave comes first, and then the closer tie.
const NearXid* leading_xid(const Case& it, const std::vector<NearXid>& xids) {
  const NearXid* best = nullptr;
  const auto rank = [](const NearXid& near) {
    const XidAction action = meaning_of(*near.xid).action;
    const bool grave = is_gpu_wide(action);
    return std::tuple(near.tie == XidTie::own || (grave && near.tie == XidTie::its_gpu), grave,
                      action != XidAction::unknown);
  };
  for (const NearXid& near : xids) {
    if (!can_end_a_job(it, *near.xid)) continue;
    if (std::get<0>(rank(near))) return &near;
    if (best == nullptr || rank(near) > rank(*best)) best = &near;
  }
  return best;
}

Confidence confidence_in_xid(const Case& it, const NearXid& lead) {
  // A rank that others wait for, and whose own GPU failed as the hang began, is stuck on that failure.
  if (const Hang* hang = std::get_if<Hang>(&it.incident.what))
    return hang->end().on_gpu && lead.tie != XidTie::unassigned ? Confidence::likely : Confidence::possible;
  const CudaStickyError* error = it.incident.sticky_error();
  const bool gpu_failed_it = error != nullptr || !it.process.cuda.sticky_errors.empty() || it.aborted();
  if (lead.tie == XidTie::own) {
    if (error != nullptr) return Confidence::observed;
    return gpu_failed_it || it.ended_from_outside() ? Confidence::likely : Confidence::possible;
  }
  // A failed assert is the kernel's own doing, whatever the GPU logged.
  constexpr int failed_assert = 710;
  if (error == nullptr || error->call.result == failed_assert || !is_gpu_wide(meaning_of(*lead.xid).action))
    return Confidence::possible;
  if (lead.tie == XidTie::its_gpu) return Confidence::likely;
  // With no word on which GPU it used, only the timing ties the two together.
  const bool at_once = std::chrono::abs(it.incident.time - lead.xid->first) <= 5s;
  return at_once && !lead.xid->of_switch ? Confidence::likely : Confidence::possible;
}

Evidence xid_evidence(const Case& it, const NearXid& near) {
  const GpuXid& xid = *near.xid;
  const Time logged = logged_nearest(xid, it.incident.time);
  const char* tie = near.tie == XidTie::own       ? ", for this process"
                    : near.tie == XidTie::its_gpu ? ", which it uses"
                                                  : "";
  return Evidence({.pid = it.process.pid(), .time = logged},
                  fmt::format("{} on {}{}, {}: {}", xid_name(xid), xid_device(xid), tie, it.ago(logged), xid.text));
}

// Puts the faulting address into the summary, with the allocation that it is in or beside.
void explain_gpu_address(const Case& it, const GpuXid& xid, const GpuPageFault& fault, Finding& finding) {
  const char* verb = fault.access == "read" ? "read" : fault.access == "write" ? "wrote to" : "touched";
  const std::vector<NearMemory> memory = memory_near(it.process, xid, it.incident.time);
  const std::string where = !memory.empty()           ? ", " + describe(it.timeline, memory[0])
                            : fault.page == Address{} ? " in the first page, as through a null pointer"
                                                      : "";
  finding.summary = fmt::format("the GPU {} an illegal address{} (Xid 31)", verb, where);
  if (memory.empty() && fault.page != Address{})
    finding.evidence.push_back(fmt::format("No allocation on record holds {} or lies near it.", hex(fault.page)));
  for (const NearMemory& near : memory) {
    const std::string text =
        fmt::format("The address, in the page at {}, is {}.", hex(fault.page), describe(it.timeline, near));
    finding.evidence.push_back(near.memory->made ? Evidence(citation_of(*near.memory->made), text) : text);
  }
  if (fault.page != Address{} && !has_whole_cuda_history(it.timeline, it.process))
    finding.evidence.emplace_back("Some of its allocations were not seen, and one of those may be nearer.");
  if (!memory.empty() && it.process.interpreter) {
    finding.evidence.emplace_back(
        "A caching allocator, such as PyTorch's, puts many tensors in one allocation, and only the first of them made "
        "it.");
  }
}

// The driver's own word on how to recover that GPU, in its latest Xid 154.
const NearXid* recovery_for(const GpuXid& lead, const std::vector<NearXid>& xids) {
  const NearXid* latest = nullptr;
  for (const NearXid& near : xids) {
    if (near.xid->code != 154 || pci_address_of(*near.xid) != pci_address_of(lead)) continue;
    if (latest == nullptr || near.xid->last >= latest->xid->last) latest = &near;
  }
  return latest != nullptr && is_gpu_wide(meaning_of(*latest->xid).action) ? latest : nullptr;
}

std::string xid_advice(const XidMeaning& meaning) {
  if (meaning.action == XidAction::unknown)
    return "look the code up in NVIDIA's Xid catalog, and see whether it comes on one node only.";
  const std::string action = fmt::format("NVIDIA's advice is to {}.", xid_action_words(meaning.action));
  if (meaning.blame == XidBlame::application) {
    return "this Xid is usually the application's: run under compute-sanitizer, and suspect the GPU only if it keeps "
           "coming on the same one. " +
           action;
  }
  if (meaning.blame == XidBlame::hardware) return "this Xid is usually the hardware's. " + action;
  if (meaning.blame == XidBlame::driver) return "this Xid is usually the driver's or the firmware's. " + action;
  return "this Xid can be the application's, the driver's or the hardware's. " + action;
}

}  // namespace

Verdict gpu_xid(const Case& it) {
  if (it.process.oom_kill) return std::nullopt;
  const std::vector<NearXid> xids = xids_around(it.timeline, it.process, it.incident.time);
  const NearXid* lead = leading_xid(it, xids);
  if (lead == nullptr) return std::nullopt;
  const XidMeaning meaning = meaning_of(*lead->xid);
  Finding finding{.id = "gpu-xid",
                  .confidence = confidence_in_xid(it, *lead),
                  .summary = fmt::format("the GPU driver logged {}: {}", xid_name(*lead->xid), meaning.text),
                  .evidence = {xid_evidence(it, *lead)},
                  .advice = xid_advice(meaning),
                  .gpu = std::string(pci_address_of(*lead->xid))};
  if (meaning.blame == XidBlame::application && lead->tie == XidTie::own) finding.blame = Blame::job;
  if (meaning.blame != XidBlame::application && is_gpu_wide(meaning.action)) finding.blame = Blame::host;
  if (lead->tie == XidTie::unassigned) {
    finding.evidence.emplace_back(meaning.action == XidAction::restart_job
                                      ? "The log does not say whose work it was, so it may be another job's."
                                      : "Nothing on record shows that this process was using that device.");
  }
  // One bad access can be logged as an Xid 13 and then as an Xid 31, which has the address.
  for (const NearXid& near : xids) {
    const auto fault = near.tie == XidTie::own ? page_fault_in(*near.xid) : std::nullopt;
    if (!fault || (&near != lead && (lead->tie != XidTie::own || lead->xid->code != 13))) continue;
    if (&near != lead) finding.evidence.push_back(xid_evidence(it, near));
    explain_gpu_address(it, *near.xid, *fault, finding);
    break;
  }
  if (const NearXid* recovery = recovery_for(*lead->xid, xids)) {
    const XidAction action = meaning_of(*recovery->xid).action;
    finding.evidence.push_back(xid_evidence(it, *recovery));
    if (action != meaning.action)
      finding.advice += fmt::format(" The driver itself asks you to {}.", xid_action_words(action));
  }
  return finding;
}

}  // namespace tracegpu::rules
