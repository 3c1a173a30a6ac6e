// Which jobs the agent has seen, and how far it has got with their failures.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "agent/jobs/holdings.h"
#include "agent/requests/status.h"
#include "agent/store/occurrence.h"

namespace tracegpu {

// The agent's threads write to it as they work, and users' questions only read it. So no question can change what the
// agent does. Any thread may call it, and it must outlive the tokens that it gives out.
class JobLedger {
 public:
  static constexpr std::size_t most_ended = 8192;

  // It stands for something that lasts until its last copy has gone.
  using Token = std::shared_ptr<const void>;

  // The program's job is running. Null if that has no name. `started` is when its process did.
  Token enter(const Program& program, Time started);
  // A job of this owner may have failed at `time`, and that is not yet in the store.
  Token begin_work(std::uint32_t owner, Time time);
  // All the work that events up to `time` call for has been begun.
  void note_read_until(Time time);
  void note_incident(const Occurrence& occurrence);
  // A job of this owner that lived at `time` or later could not be examined.
  void note_unexamined(std::uint32_t owner, Time time);

  Holdings& holdings() { return holdings_; }

  // These tell a user only of their own jobs, and root of all. None while a failure from before `asked` may yet reach
  // the store. `job` is as the user typed it, and may be empty.
  std::optional<JobStatus> status(std::uint32_t user, std::string_view job, Time asked) const;

 private:
  struct Seen {
    std::size_t running = 0;
    Time ended;
    bool from_its_start = true;
    bool failed = false;
    bool unexamined = false;
  };

  struct Owner {
    std::map<JobNames, Seen> jobs;
    std::size_t ended = 0;
    Time forgotten_until;
  };

  void leave(std::uint32_t owner, const JobNames& names);
  void forget_one();

  const Time started_ = Clock::now();
  mutable std::mutex mutex_;
  std::map<std::uint32_t, Owner> owners_;
  std::size_t ended_ = 0;
  std::multiset<std::pair<std::uint32_t, Time>> work_;
  Time read_until_;
  Holdings holdings_;
};

}  // namespace tracegpu
