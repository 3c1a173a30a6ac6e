// The thread at the end of the chain waits for nobody in particular: it polls, spins, sleeps or is merely slow.
//
// [polls] The chain of waits ends at a loop that polls, for example for a lock file.
// [spins] It ends at a busy loop in which nothing changes.
// [sleeps] It ends at a long sleep.
// [slow-rank] A rank was still working when the others timed out, or stayed in one function all through a snapshot.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict loops(const Case& it) {
  const Hang& hang = hang_of(it);
  const bool for_file = !hang.end().thread->paths.empty();
  std::optional<Finding> finding;
  if (ends_at(hang, Obstacle::polls)) {
    finding = finding_on_chain(it, "polls", end_of_chain(hang),
                               for_file ? "see whether that file is a stale lock left by a process that was killed, or "
                                          "one that nobody is going to write."
                                        : "find out what this loop waits for, and give it a deadline.");
  } else if (ends_at(hang, Obstacle::spins)) {
    finding = finding_on_chain(it, "spins", end_of_chain(hang),
                               "find out what this loop waits for, or why its condition never changes.");
  } else if (ends_at(hang, Obstacle::sleeps)) {
    finding =
        finding_on_chain(it, "sleeps", end_of_chain(hang), "shorten that sleep, or do not make others wait for it.");
  } else if (ends_at(hang, Obstacle::stays)) {
    finding = finding_on_chain(
        it, "slow-rank", end_of_chain(hang),
        "take another snapshot later. If it is still there, find out why that function does not return.");
    finding->confidence = Confidence::possible;
    finding->evidence.emplace_back("It is running, so this may also be a long computation that will end.");
  } else if (ends_at(hang, Obstacle::works) && hang.timed_out) {
    finding = finding_on_chain(it, "slow-rank", end_of_chain(hang) + ", and did not reach the collective in time",
                               "raise the timeout, or move this work to where the other ranks do not wait for it.");
  }
  // With nobody waiting for it, a loop may be just what its author meant.
  const bool names_file = for_file && !hang.end().thread->paths[0].empty();
  if (finding && who_holds_up(hang).empty() && !names_file) finding->confidence = Confidence::possible;
  return finding;
}

}  // namespace tracegpu::rules
