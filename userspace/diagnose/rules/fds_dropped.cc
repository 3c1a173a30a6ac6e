// Descriptors that were passed to the process did not arrive.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

constexpr Duration just_before = 1s;

Evidence describe_loss(const Case& it, const Transfer& transfer) {
  const auto& receipt = *transfer.receipt;
  const std::string from = transfer.send ? fmt::format("Process {}", transfer.send->pid) : "Another process";
  const std::string when = it.incident.is<DescriptorsLost>() ? "" : ", " + it.ago(receipt.time);
  return Evidence(
      Citation{receipt.pid, receipt.tid, receipt.time},
      fmt::format("{} sent {} ({}), and thread {} received {}{}.", from, count_of(transfer.offered(), "descriptor"),
                  describe(receipt.what.end.files), receipt.tid, count_arrived(receipt.what.end), when));
}

// That the descriptors were dropped is seen. That a crash came of it is inferred, from when, where and how it came.
Confidence link_to_crash(const Case& it, Time time, Tid tid) {
  const bool same_thread = it.incident.thread != nullptr && it.incident.thread->tid == tid;
  const bool soon = time <= it.incident.time && it.incident.time - time < just_before;
  return soon && (it.aborted() || (same_thread && it.fault != nullptr)) ? Confidence::likely : Confidence::possible;
}

Verdict at_the_limit(const Case& it, const DescriptorLoss& loss) {
  Finding finding{
      .id = "fds-dropped",
      .summary = "the kernel dropped descriptors that were passed to it, because it was at its descriptor limit",
      .advice =
          "raise the limit (ulimit -n), or hold fewer descriptors. With PyTorch, each tensor kept from a worker "
          "holds one: clone it, or use the file_system sharing strategy.",
      .explains = {"fd-limit", "concurrent-access"}};
  if (!it.incident.is<DescriptorsLost>()) finding.confidence = link_to_crash(it, loss.last_time, loss.last_tid);
  const Transfer* first = it.timeline.transfer(loss.transfer);
  if (first != nullptr && first->receipt) finding.evidence.push_back(describe_loss(it, *first));
  if (loss.messages > 1)
    finding.evidence.push_back(fmt::format("In all it lost {} from {}.", count_of(loss.dropped, "descriptor"),
                                           count_of(loss.messages, "message")));
  if (loss.table) finding.evidence.push_back(fmt::format("It had {}.", describe(*loss.table)));
  finding.evidence.emplace_back("The program may not notice, because recvmsg still succeeds and only sets MSG_CTRUNC.");
  return finding;
}

}  // namespace

Verdict fds_dropped(const Case& it) {
  if (it.ended_from_outside()) return std::nullopt;
  if (it.process.descriptor_loss) return at_the_limit(it, *it.process.descriptor_loss);
  for (const Transfer* transfer : it.timeline.transfers_of(it.process, it.incident.time, 8)) {
    const auto& receipt = transfer->receipt;
    if (!receipt || receipt->pid != it.process.pid() || it.incident.time - receipt->time > just_before) continue;
    if (receipt->what.drop != Drop::buffer_too_small && receipt->what.drop != Drop::no_buffer) continue;
    return Finding{
        .id = "fds-dropped",
        .confidence = link_to_crash(it, receipt->time, receipt->tid),
        .summary = "the kernel dropped descriptors that were passed to it, because its read left no room for them",
        .evidence = {describe_loss(it, *transfer)},
        .advice =
            "receive with recvmsg and a control buffer of CMSG_SPACE(count * sizeof(int)), and check MSG_CTRUNC."};
  }
  return std::nullopt;
}

}  // namespace tracegpu::rules
