// The graph of waits: for each thread that was looked at, what it waits on and who could end that wait.
#pragma once

#include <span>

#include "incidents/job/job.h"
#include "incidents/waits/waiter.h"

namespace tracegpu {

// The looks that were taken of a job on one host at one time.
struct HostLook {
  const Timeline* timeline = nullptr;
  Time time;
};

// Ranks wait only for those with the same. Processes that have no ranks are told apart by their parent.
using RankGroup = std::pair<JobId, Pid>;

// A rank, or where processes have no ranks, one of the siblings that take part in collectives.
struct RankThreads {
  std::optional<int> rank;
  std::size_t main = 0;                      // the main thread of the process that stands for it
  std::optional<std::size_t> in_collective;  // its thread that waits in one, or for the GPU
  RankGroup group;
  std::size_t company = 0;  // a place in the graph's `companies`

  std::size_t waiter() const { return in_collective.value_or(main); }
};

struct WaitGraph {
  explicit WaitGraph(std::span<const HostLook> hosts);
  // Of one round of samples, which holds only some threads. Each wait has its type, but the ranks are not compared.
  WaitGraph(const Timeline& timeline, const std::vector<std::pair<const Process*, Look>>& round);

  std::vector<Waiter> waiters;                      // the threads of a process lie together, and so do those of a host
  std::vector<RankThreads> ranks;                   // by group, and then by rank
  std::vector<std::vector<std::size_t>> companies;  // the waiters of ranks that wait alike, at the same place
  bool spans_hosts = false;

  std::size_t index_of(const Waiter& waiter) const { return &waiter - waiters.data(); }
  std::vector<std::size_t> threads_of(const Process& process) const;
  std::span<const Waiter> threads_on(const Timeline& host) const;
  std::optional<std::size_t> main_of(const Process& process) const;
  // Those of a process that could act for it. In a Python process, a library's own pool of threads could not.
  std::vector<std::size_t> actors_of(const Process& process) const;
  // The first thread of each process whose parent this is.
  std::vector<std::size_t> children_of(const Waiter& parent) const;
  const Waiter* find(const Process& process, Tid tid) const;

  // The rank that this process stands for, or null.
  const RankThreads* rank_of(const Process& process) const;
  // The rank whose `waiter` this is, or null.
  const RankThreads* rank_of(std::size_t waiter) const;
  std::span<const RankThreads> ranks_beside(const RankThreads& rank) const;
  // The first ranks of its job that were not looked at. None if the job's size is not known.
  std::optional<std::vector<int>> ranks_missing_beside(const RankThreads& rank) const;
  // The ranks that wait as this thread does, in the same collective and at the same place. Otherwise just itself.
  std::vector<std::size_t> company_of(std::size_t waiter) const;

 private:
  using Extent = std::pair<std::size_t, std::size_t>;

  void add(const Timeline& timeline, const Process& process, const Look& look);
  void link_waits();

  std::map<const Process*, Extent> extents_;
  std::map<const Timeline*, Extent> hosts_;
  std::map<const Process*, std::size_t> rank_places_;
};

// The look at a process that was taken at this time, or null.
const Look* look_at(const Process& process, Time time);
// Of the processes that outlived the trace. None in a recording from before there were looks.
std::optional<WaitGraph> graph_of_last_look(const Timeline& timeline);

}  // namespace tracegpu
