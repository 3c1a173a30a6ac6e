// A filesystem refused a call: it was full, over its quota, read-only or failing.
//
// [disk-full] A filesystem or a quota had no space or no inodes left.
// [read-only-mount] The process wrote to a read-only mount.
// [storage-error] A disk or a file server failed, as with EIO or ESTALE.
#include "diagnose/outside_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict storage_failed(const Case& it) {
  if (!failed_with(it, {ENOSPC, EDQUOT, EROFS, EIO, ESTALE, EUCLEAN, EREMOTEIO, ENOTCONN, ESHUTDOWN, ETIMEDOUT}))
    return std::nullopt;
  const OutsideCall& call = *it.failed_call;
  // A terminal that has gone gives EIO too.
  if (call.path.empty() || (is_within(call.path, "/dev") && !is_within(call.path, "/dev/shm"))) return std::nullopt;
  const std::string where = call.mount ? describe(*call.mount) : "the filesystem of " + call.path;
  const bool is_shared = call.mount && is_known_as(Role::shared, call.mount->type);
  Finding finding{.id = "disk-full", .action = Action::fix};
  if (call.error == ENOSPC) {
    const bool makes_a_file = !call.descriptor;
    finding.summary =
        where + (makes_a_file ? " had no room for another file: it is out of inodes, or full" : " was full");
    finding.advice = makes_a_file ? "see df -i and df for that mount. Delete small files, or pack them into archives."
                                  : "free some space there, keep fewer checkpoints, or write somewhere else.";
  } else if (call.error == EDQUOT) {
    finding.summary = "its quota on " + where + " was used up";
    finding.advice = "delete files there, or ask for a larger quota. It may limit the number of files too.";
    std::tie(finding.blame, finding.action) = std::pair(Blame::limit, std::nullopt);
  } else if (call.error == EROFS && !(call.mount && call.mount->went_read_only)) {
    finding = {.id = "read-only-mount",
               .summary = where + " is read-only",
               .advice = "write somewhere else, or mount it for writing."};
    std::tie(finding.blame, finding.action) = std::pair(Blame::job, std::nullopt);
    // The mount is found by the path's text, and a link may have led to another.
    finding.confidence = Confidence::likely;
  } else if (call.error == ESTALE) {
    finding = {
        .id = "storage-error",
        .summary = fmt::format("the server of {} no longer recognized {}", where, call.path),
        .advice = "see whether another host removed or replaced the file. If not, the server may have restarted.",
        .symptom = true};
  } else {
    finding = {.id = "storage-error",
               .summary = where + (call.error == EROFS ? " has become read-only, as a filesystem does after errors"
                                                       : " is failing"),
               .advice = is_shared ? "check that server and the network path to it. dmesg may say more."
                                   : "check that disk. dmesg may name it.",
               .action = is_shared ? Action::retry : Action::retry_elsewhere};
    finding.confidence = Confidence::likely;
  }
  // Without an exception, only its time ties the call to the failure.
  if (!it.incident.is<Exception>()) finding.confidence = Confidence::likely;
  return outside_finding(it, std::move(finding));
}

}  // namespace tracegpu::rules
