// One look at a job's history: replay it, unwind the stacks that its incidents need, diagnose them, and save it all.
#pragma once

#include <functional>

#include "diagnose/diagnose.h"
#include "timeline/retention/history.h"

namespace tracegpu {

// Gives the frames of each stack. The real one is `unwind_in_sandbox`.
using Unwind = std::function<std::vector<StackUnwound>(const std::vector<StackRef>&)>;

// A trace and the agent both go through this, so that what they report is what `report` later finds in the recording.
// They differ only in which incidents they can afford to unwind, and in where the results go. One thread owns it.
class Examination {
 public:
  Examination(Header header, Excerpt history);

  // Adds an event that is the host's and not the job's, such as a loss.
  void add_host_event(Event event);

  const Timeline& timeline() const { return timeline_; }
  // The incidents as they stand, with no findings. A stack can show that a fault had been survived, so unwinding can
  // change them.
  std::vector<Incident> incidents() const { return incidents_in(timeline_); }
  // Unwinds the stacks that reports of these incidents, and of the living threads, need and that are not yet known.
  void unwind(const std::vector<Incident>& incidents, const Unwind& unwind);

  // An event for each stack that has been unwound.
  const std::vector<Event>& stacks() const { return stacks_; }
  // The bytes of a whole recording, with every stack that has been unwound. With a subject, it shows no other incident.
  std::string whole_recording(const std::optional<Subject>& subject = {}) const;
  // The bytes of one that has this incident as its subject. Of `all` the incidents, in time order, it
  // holds only the nearest.
  std::string recording_of(const Incident& incident, const std::vector<Incident>& all = {}) const;

 private:
  std::string record(const Header& header, const std::vector<Event>& stacks,
                     const std::function<bool(const Event&)>& keeps) const;

  Excerpt history_;
  std::vector<Event> host_events_;
  std::vector<Event> stacks_;
  Timeline timeline_;
};

// Remembers the stacks of its last call, because a live trace asks for the same ones for as long as their incident
// stays in the window, and by then their files may be gone.
class RememberingUnwinder {
 public:
  explicit RememberingUnwinder(Unwind unwind) : unwind_(std::move(unwind)) {}

  std::vector<StackUnwound> operator()(const std::vector<StackRef>& stacks);

 private:
  Unwind unwind_;
  std::map<StackId, Stack> known_;
};

}  // namespace tracegpu
