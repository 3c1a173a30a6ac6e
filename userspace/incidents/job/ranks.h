// The ranks of a job across the recordings of its hosts, and the order in which they failed.
#pragma once

#include "incidents/incident.h"
#include "incidents/job/job.h"
#include "timeline/wall_time.h"

namespace tracegpu {

// A recording cannot know how far its host's clock is from another's. NTP usually does better than this.
inline constexpr Duration default_clock_error = std::chrono::milliseconds(50);

struct RankFailure {
  WallTime time;
  Pid pid{};
  std::string name;
  std::string how;  // "SIGSEGV", "exit 1", "lost descriptors"
  bool is_incident = false;
  std::optional<Finding> finding;  // the best
  bool followed = false;           // it is known to be due to another process, whatever the clocks say
  bool may_follow = false;         // by its own words, it lost or waited for something that may have been a rank
  bool lost_peer = false;
  bool is_hang = false;
  bool is_plain_exit = false;  // so it may have met its error well before
  bool left_early = false;     // it ended well, and the others lost it
};

// The processes of one host that share a job id and a rank, or the lack of one. It points into no timeline.
struct Rank {
  JobId job;
  std::optional<int> world_size;
  std::optional<int> number;
  std::string host;
  std::size_t recording = 0;  // the one that holds its failure
  WallTime boot;              // when the recording's own clock read 0
  WallTime began;             // its first process did
  WallTime recorded_from;
  WallTime recorded_until;
  bool end_unseen = false;  // it outlived the recording, or left it
  bool lost_events = false;
  std::optional<RankFailure> failure;   // its first incident, or else the bad end of its main process
  std::optional<RankFailure> good_end;  // of its main process
};

std::vector<Rank> ranks_of(const Timeline& timeline, const std::vector<Incident>& incidents, std::size_t recording);

struct JobRanks {
  std::string id;
  Duration clock_error{};   // assumed between any two hosts
  std::vector<Rank> ranks;  // those that failed, in time order; then the others
  std::size_t failed = 0;
  // These index `ranks`.
  std::vector<std::size_t> too_close;   // to the first failure, for the clocks to tell which came first
  std::vector<std::size_t> unrecorded;  // at the first failure, so they may have failed earlier

  std::size_t hosts() const;
  // How many ranks of its world size, or below its highest, are in no recording.
  std::size_t missing() const;
  // Whether the first failure on record may only reflect one that is not.
  bool may_lack_culprit() const;
};

// Takes the ranks of all the recordings. The job with the earliest failure comes first.
std::vector<JobRanks> group_into_jobs(const std::vector<Rank>& ranks, Duration clock_error);

}  // namespace tracegpu
