// What the store remembers of incidents, apart from their recordings.
#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "agent/store/job_names.h"
#include "incidents/incident.h"

namespace tracegpu {

using WallTime = std::chrono::system_clock::time_point;

// Unknown strings are empty.
struct Occurrence {
  WallTime time;
  std::string host;
  std::string kind;
  std::string signal;
  int pid = 0;
  std::string comm;
  std::uint32_t uid = 0;  // of its owner
  std::string user;
  Labels labels;
  std::string job_id;
  std::string job_key;  // see `key_of_job`
  WallTime process_started;
  std::optional<int> rank;
  std::string signature;
  std::string finding;
  std::string confidence;
  std::string summary;  // empty in a repeat that was only counted
  std::string blame;
  std::string action;
  std::string blamed_host;
  std::string blamed_gpu;
  std::optional<bool> root;
  bool command_ran = false;   // that of --on-incident. This is not saved
  std::uint64_t ordinal = 0;  // its place in its signature's count; 0 in an index from before this was saved
  std::string file;           // its recording, if that is kept: in the store a name, and to its readers a path
  std::uint64_t size = 0;
  std::uint32_t page = 0;  // of the index; 0 is the index's own file

  JobNames job() const { return {labels, job_id}; }
};

// One owner's incidents of one signature.
struct Group {
  std::uint64_t count = 0;
  WallTime first;
  std::vector<Occurrence> recent;  // with all that have a recording; oldest first, and never empty
  bool may_have_more = false;      // a query has cut `count` to a span, of which the index remembers only part
  std::set<std::uint32_t> pages;   // the further files of its index

  const Occurrence& latest() const { return recent.back(); }
};

// Leaves the user's name and the recording to the caller.
Occurrence describe_occurrence(const Timeline& timeline, const Incident& incident, std::uint32_t owner);

}  // namespace tracegpu
