// A forked child waits for a thread that stayed in its parent.
//
// [lock-held-at-fork] A forked child waits for a lock that another thread held at the fork.
// [threads-lost-in-fork] A forked child waits for threads, such as OpenMP's, that stayed in its parent.
#include "diagnose/hang_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

Verdict lost_in_fork(const Case& it) {
  const Hang& hang = hang_of(it);
  if (!ends_at(hang, Obstacle::lost_in_fork)) return std::nullopt;
  const Waiter& end = hang.end();
  const bool is_lock = end.wait().kind != WaitKind::futex;
  Finding finding = finding_on_chain(
      it, is_lock ? "lock-held-at-fork" : "threads-lost-in-fork",
      fmt::format("{}{} was forked {}", who_holds_up(hang), name_of(*hang.graph, hang.origin()),
                  is_lock ? "while another thread held a lock, and now waits for that lock, which none of its own "
                            "threads can release"
                          : fmt::format("from a process with other threads, which a fork does not copy, and now {}",
                                        doing_of(*hang.graph, end))),
      "start workers with spawn or forkserver, or fork before any thread is started.");
  // A lock that names a holder who is not there needs no other link of the chain to be believed.
  const bool names_holder = end.wait().owner != Tid{} || end.wait().owner_pointer != Address{};
  // One that names nobody may as well have been taken twice by the child itself.
  if (is_lock) finding.confidence = names_holder ? Confidence::likely : Confidence::possible;
  if (it.process.fork && it.timeline.stack(it.process.fork->stack) != nullptr)
    finding.evidence.emplace_back(it.its_fork(), fmt::format("It was forked{}.", it.from(it.process.fork->stack)));
  return finding;
}

}  // namespace tracegpu::rules
