// Finds the new incidents of one of the agent's jobs, and spends on each only what it is worth.
#pragma once

#include <deque>
#include <functional>

#include "agent/jobs/jobs.h"
#include "agent/store/store.h"
#include "base/budget.h"
#include "examine/examination.h"

namespace tracegpu {

// The first few of a kind, and the first in each job, are unwound, diagnosed and recorded. A repeat is known by its
// fingerprint, and only counted. One thread owns it.
class JobExaminer {
 public:
  // `recording` is empty for an incident that is only to be counted. Returns whether a recording was saved.
  using Keep = std::function<bool(const Occurrence& occurrence, std::string_view recording)>;

  JobExaminer(Header header, const AgentSettings& settings, const Store& store, Unwind unwind, Keep keep,
              IncidentCommand* command = nullptr);

  // A job that is being examined. One with many incidents takes several steps, so that others can go in between.
  struct Progress {
    DueJob job;
    Examination examination;
    std::deque<Incident> waiting;
    std::set<std::size_t> tried;  // the fingerprints that have had their samples
  };

  // Replays the job, and finds its new incidents.
  std::shared_ptr<Progress> begin(DueJob job);
  // Keeps some of them, in a fraction of a second unless the unwinder is slow. In a `hurry` it only counts them.
  void step(Progress& progress, bool hurry);
  // A recording for the fleet's hub, with these looks added, whether or not the job has failed here. It shows the hang
  // that the looks have found, or else the first incident from `since` on.
  std::string evidence(DueJob job, std::vector<Event> looks, WallTime since) const;

 private:
  struct Verdict {
    Occurrence first;  // on which it was reached
    Time next_try;     // at a recording for that one's job
  };

  struct Suspect {
    Incident incident;  // diagnosed without stacks
    std::pair<std::uint32_t, std::size_t> fingerprint;
  };

  Header header_for(const DueJob& job) const;
  Examination replay(DueJob& job) const;
  bool is_reportable(const Incident& incident, const DueJob& job) const;
  Occurrence describe(const Timeline& timeline, const Incident& incident, std::uint32_t owner);
  bool count_as_repeat(const Timeline& timeline, const Suspect& suspect, bool hurry);
  void analyze(Examination& examination, const DueJob& job, const std::vector<Suspect>& suspects);
  const std::string& user_name(std::uint32_t uid);

  const Header header_;
  const AgentSettings& settings_;
  const Store& store_;
  const Unwind unwind_;
  const Keep keep_;
  IncidentCommand* const command_;                                             // null if there is none
  std::map<std::pair<std::uint32_t, std::size_t>, Verdict> verdicts_;          // by owner and fingerprint
  std::map<std::pair<std::uint32_t, std::string>, Budget> unwinding_budgets_;  // by owner and program
  std::map<std::uint32_t, std::string> user_names_;
};

}  // namespace tracegpu
