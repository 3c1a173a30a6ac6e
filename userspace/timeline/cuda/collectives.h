// Which rank of an NCCL communicator is behind, which call differs between its ranks, and what the GPU is not known to
// have finished. Every result points into the timelines that it was found in.
//
// How the state of a living process gets into its timeline, with no need for it to fail or to end:
//
// - Uprobes count and log each call in the kernel, and `Collector::poll` reads those logs once a second. A communicator
//   that is busy gives an event with only its counts. Once it has been still from one reading to the next, it gives its
//   last 255 calls too. So a hung rank's calls are in the timeline about two seconds after the last of them.
// - When all of a process's communicators have gone still, the collector also reads which of its launches are known to
//   have finished. It does so again after 2, 4, 8 and up to 64 seconds. That needs the probes on launches and waits,
//   which the agent has only with `--cuda uprobes`. Without them, nothing here is said to be unfinished.
// - Everything is read at once when a process with a communicator fails or ends, and by `Collector::finish`.
//
// Only a communicator whose making was seen has an id, and only those with an id can be compared. So a job that is
// attached to after it has set up NCCL shows each rank's later calls, and no verdict.
#pragma once

#include <span>

#include "timeline/timeline.h"
#include "timeline/wall_time.h"

namespace tracegpu {

// One rank of a communicator.
struct CommunicatorRank {
  const Timeline* timeline = nullptr;
  const Process* process = nullptr;
  const NcclCommunicator* state = nullptr;
  // In this communicator, which need not be its rank in the job. That of a split is known only if all the ranks of the
  // parent are on record.
  std::optional<int> rank;
  // How many collectives it had queued. None if the calls around the moment that was asked for are no longer on record.
  std::optional<std::uint64_t> collectives;
  std::vector<const NcclCall*> calls;  // those that are on record, oldest first
  // The oldest of them that no successful synchronize or query has shown to have finished. It may have finished all the
  // same. Null if there is none, or if nothing is known of the GPU's progress.
  const NcclCall* oldest_unfinished = nullptr;
  bool older_may_be_unfinished = false;
  // Its process has captured a CUDA graph. Replaying one runs its collectives with no call that could be counted.
  bool may_replay = false;
};

// A rank has not made a call that another has made and cannot finish without it: a collective, a split, or the other
// half of a send or a receive. Ranks that are running are nearly always a little apart, so this is a fact and no fault.
// It explains a hang only if `duration` is about as long as the hang.
struct RankBehind {
  std::size_t who = 0;  // both are indexes into `ranks`
  std::size_t ahead = 0;
  std::string missing;       // "collective", "split", "send" or "receive"
  std::uint64_t number = 0;  // of the first that it has not made
  std::uint64_t by = 0;      // how many it has not made
  // The call of `ahead` that waits for that one. Null if it is not on record.
  const NcclCall* waiting = nullptr;
  // Since that call, or, if it is not on record, since a later one. The counts of a living process can be a second old.
  Duration duration{};
  bool holds_up_all = false;  // it is a collective, so every rank that has made it waits
};

// The ranks have made different calls in the same place, which NCCL does not check. They hang, or compute garbage.
struct CallMismatch {
  struct Side {
    std::size_t who = 0;  // an index into `ranks`
    const NcclCall* call = nullptr;
  };

  std::string what;  // "operation", "size", "type", "reduction" or "root"
  // The ranks that have this call on record, in groups that agree, the largest group first. A group of one against a
  // larger one is the odd rank out. Between groups of one size, nothing here says which is wrong.
  std::vector<std::vector<Side>> groups;
};

// None if the calls agree.
std::optional<CallMismatch> mismatch_among(const std::vector<CallMismatch::Side>& sides);

struct Communicator {
  Address id{};  // 0 if it is not known, and then there is one rank here
  std::optional<int> size;
  // By rank. There are fewer than `size` if some are on hosts that were not recorded, or have not called
  // ncclCommInitRank. While that call waits for them, the others are `being_made`.
  std::vector<CommunicatorRank> ranks;
  std::vector<int> unseen_ranks;   // the first 64 of those
  std::string why_not_compared;    // if this is set, the next two are empty
  std::vector<RankBehind> behind;  // the longest first
  // The earliest that is on record. After a rank has skipped a call, later ones differ too.
  std::optional<CallMismatch> mismatch;
};

struct CollectivesQuery {
  // As things stood then, such as at an incident. By default, as each timeline ends.
  std::optional<WallTime> at;
  // Assumed between any two hosts. A rank is not called behind for a call that may have come after its recording ended.
  Duration clock_error = std::chrono::milliseconds(50);
};

// Joins the communicators of all the processes by their ids, oldest first. A process may be in several timelines.
std::vector<Communicator> compare_collectives(std::span<const Timeline* const> timelines,
                                              const CollectivesQuery& query = {});
// Those of which this process is a rank, as they stood at `time`.
std::vector<Communicator> communicators_of(const Timeline& timeline, const Process& process, Time time);

// The process's oldest launch of a kernel or a graph, NCCL's or not, that was not known to have finished when its
// backlog was last read. Null if there is none, or if that reading does not speak for `time`.
const CudaStreamBacklog* oldest_unfinished_launch(const Process& process, Time time);

}  // namespace tracegpu
