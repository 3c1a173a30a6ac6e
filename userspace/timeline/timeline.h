// The state that a sequence of events builds.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "timeline/events.h"

namespace tracegpu {

// Takes events in time order, and tolerates any of them being lost, repeated or out of place. It keeps what has ended
// too, until told to forget it. One thread owns it.
class Timeline {
 public:
  explicit Timeline(Header header = {}) : header_(std::move(header)), now_(header_.started) {}

  void apply(const Event& event);

  // Drops the processes and threads that have ended, and the transfers.
  void forget_ended();
  // Events that rebuild the living state in a new Timeline.
  std::vector<Event> checkpoint(std::uint64_t skipped_events) const;

  const Header& header() const { return header_; }
  Time now() const { return now_; }
  const std::map<ProcessKey, Process>& processes() const { return processes_; }
  // The process that had this pid at `time`, or had it last before.
  const Process* process(Pid pid, Time time) const;
  const Process* parent_of(const Process& process) const;
  // Those that have ended too, by pid.
  std::vector<const Process*> children_of(const Process& process) const;
  bool is_ancestor(Pid ancestor, const Process& process) const;

  // In the order in which they were first heard of.
  const std::deque<Transfer>& transfers() const { return transfers_; }
  const Transfer* transfer(TransferId id) const;
  // The last `most` that the process sent or received up to `time`, oldest first.
  std::vector<const Transfer*> transfers_of(const Process& process, Time time, std::size_t most) const;

  // Null if it was not captured or not unwound.
  const Stack* stack(const StackRef& reference) const;

  const std::vector<GpuXid>& xids() const { return xids_; }

  const std::map<std::string, std::uint64_t>& losses() const { return losses_; }
  // The losses that leave the state in doubt: all but repeated signals, and events that a checkpoint stands for.
  std::uint64_t lost_events() const;
  // The events that the file of -o lacks, although they were seen.
  std::uint64_t unsaved_events() const;
  // The time before which only long-lived facts are known, if events have left the window.
  std::optional<Time> window_start() const { return window_start_; }
  // Why the trace ended. Empty while it runs, and in a recording that was cut short.
  const std::string& end_reason() const { return end_reason_; }

 private:
  friend class EventApplier;

  Header header_;
  Time now_;
  std::map<ProcessKey, Process> processes_;
  std::map<Pid, std::set<ProcessKey>> children_;
  std::deque<Transfer> transfers_;
  std::unordered_map<TransferId, std::size_t> transfer_index_;
  std::unordered_map<StackId, Stack> stacks_;
  std::map<std::string, std::uint64_t> losses_;
  std::vector<GpuXid> xids_;
  std::optional<Time> window_start_;
  std::string end_reason_;
};

}  // namespace tracegpu
