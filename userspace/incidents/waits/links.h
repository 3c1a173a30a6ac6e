// How each kind of wait is linked to those who could end it. Only the graph calls these, as it is built.
#pragma once

#include "incidents/waits/graph.h"

namespace tracegpu {

// A process that has a descriptor open, by its first thread.
struct Holder {
  std::size_t main = 0;
  const OpenFile* file = nullptr;
};

struct Holders {
  std::multimap<std::pair<const Timeline*, std::uint64_t>, Holder> by_inode;  // of pipes and Unix sockets
  // Of TCP sockets, by their own end and their peer. The host is given where the addresses alone do not tell it.
  std::multimap<std::tuple<const Timeline*, std::string, std::string>, Holder> by_address;
};

Holders holders_in(const WaitGraph& graph);

// Adds the threads that could act for the process whose first thread is `main`.
void wait_on_process(const WaitGraph& graph, Waiter& waiter, std::size_t main);

// Each fills in what the waiter is doing, whom it waits on, and what else is in its way.
void link_lock(const WaitGraph& graph, Waiter& waiter);
void link_descriptors(const WaitGraph& graph, const Holders& holders, Waiter& waiter);
void link_file_lock(const WaitGraph& graph, Waiter& waiter);
void link_polled_files(const WaitGraph& graph, Waiter& waiter);

// Replaces the link of a thread that waits for a framework's workers.
void link_workers(const WaitGraph& graph, Waiter& waiter);
// Replaces the link of a thread that is in a collective or waits for the GPU, since its system call says nothing.
void note_collective(const WaitGraph& graph, Waiter& waiter);

std::vector<RankThreads> find_ranks(const WaitGraph& graph);
// A rank is linked to no more of the others than this, so that the graph grows linearly.
inline constexpr std::size_t most_awaited = 32;
// Links the ranks that wait in a collective to those that have not reached it.
void link_ranks(WaitGraph& graph);
// Replaces those links where the counts of NCCL's calls say more.
void link_through_nccl(WaitGraph& graph, std::span<const HostLook> hosts);

void find_companies(WaitGraph& graph);

}  // namespace tracegpu
