// A lock names a holder that no longer exists.
//
// [lock-holder-ended] A thread waits for a lock whose holder no longer exists.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

namespace {

// A lock between processes names no holder, so only a worker that is known to have died makes this more than a lead.
Finding finding_on_unheld_lock(const Case& it) {
  const Hang& hang = hang_of(it);
  const auto& lost = hang.chain.lost_worker;
  const bool failed = lost && lost->wait_status.value_or(0) != 0;
  Finding finding = finding_on_chain(
      it, "lock-holder-ended",
      fmt::format("{}, whose holder {}", end_of_chain(hang),
                  failed ? fmt::format("has died: {} {}", process_name(lost->name, lost->pid), how_it_ended(*lost))
                         : "seems to have died"),
      "find out what ended that process, such as the OOM killer or terminate(). End the whole job when a worker "
      "dies, since the locks and queues that it used cannot be trusted.");
  if (!failed) finding.confidence = Confidence::possible;
  finding.explains = {"worker-died"};
  return finding;
}

}  // namespace

Verdict holder_ended(const Case& it) {
  const Hang& hang = hang_of(it);
  if (ends_at(hang, Obstacle::unheld_lock)) return finding_on_unheld_lock(it);
  if (!ends_at(hang, Obstacle::holder_ended)) return std::nullopt;
  Finding finding = finding_on_chain(it, "lock-holder-ended",
                                     fmt::format("{}{} waits for a lock whose holder has ended without releasing it",
                                                 who_holds_up(hang), name_of(*hang.graph, hang.origin())),
                                     "release the lock on every way out, with `with` or a guard object, and do not "
                                     "cancel or kill a thread that may hold it.");
  const Wait& wait = hang.end().wait();
  const auto holder =
      std::find_if(it.process.ended_threads.rbegin(), it.process.ended_threads.rend(), [&](const Thread& thread) {
        const bool named = wait.owner_pointer != Address{} ? thread.origin.thread_pointer == wait.owner_pointer
                                                           : thread.tid == wait.owner;
        return named && thread.ended < hang.end().look->time;
      });
  if (holder != it.process.ended_threads.rend()) {
    finding.evidence.emplace_back(Citation{it.process.pid(), holder->tid, *holder->ended},
                                  fmt::format("The holder was thread {}, which was started{} and ended {}.",
                                              holder->tid, it.from(holder->origin.stack), it.ago(*holder->ended)));
  }
  return finding;
}

}  // namespace tracegpu::rules
