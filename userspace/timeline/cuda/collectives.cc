#include "timeline/cuda/collectives.h"

#include <algorithm>
#include <map>
#include <set>

#include "timeline/cuda/backlog.h"
#include "timeline/cuda/codes.h"

namespace tracegpu {
namespace {

// The collector reads the logs once a second, and may be asleep for a quarter of one.
constexpr Duration oldest_reading = std::chrono::milliseconds(1250);
constexpr std::size_t most_unseen_ranks = 64;

// The calls of one rank that are numbered together.
struct Series {
  enum Kind { collectives, splits, sends, receives } kind = collectives;
  int peer = 0;
  bool operator==(const Series&) const = default;
};

Series series_of(const NcclCall& call) {
  if (call.operation == "Send") return {Series::sends, call.peer.value_or(0)};
  if (call.operation == "Recv") return {Series::receives, call.peer.value_or(0)};
  return {call.operation == "CommSplit" ? Series::splits : Series::collectives};
}

std::uint64_t total_of(const NcclCommunicator& state, Series series) {
  if (series.kind == Series::collectives) return state.collectives;
  if (series.kind == Series::splits) return state.splits;
  const auto peer = std::ranges::find(state.peers, series.peer, &NcclPeer::rank);
  return peer == state.peers.end() ? 0 : series.kind == Series::sends ? peer->sent : peer->received;
}

WallTime wall_time_of(const CommunicatorRank& rank, Time time) { return wall_time(rank.timeline->header(), time); }

// How many of a series the rank had made by `at`.
std::optional<std::uint64_t> count_by(const CommunicatorRank& rank, Series series, WallTime at) {
  const std::uint64_t total = total_of(*rank.state, series);
  if (wall_time_of(rank, rank.state->last_call) <= at) return total;
  std::uint64_t before = 0;
  for (const NcclCall& call : rank.state->calls) {
    if (series_of(call) != series) continue;
    if (wall_time_of(rank, call.time) > at) return call.number == before + 1 ? std::optional(before) : std::nullopt;
    before = call.number;
  }
  return before == total ? std::optional(total) : std::nullopt;
}

// The first on record that has this number or a later one.
const NcclCall* call_from(const CommunicatorRank& rank, Series series, std::uint64_t number) {
  const auto found = std::ranges::find_if(
      rank.calls, [&](const NcclCall* call) { return call->number >= number && series_of(*call) == series; });
  return found == rank.calls.end() ? nullptr : *found;
}

void find_unfinished(CommunicatorRank& rank) {
  const auto& backlog = rank.process->cuda.backlog;
  if (!backlog || rank.state->ended.value_or(Time::max()) < backlog->seen) return;
  bool any_finished = false;
  for (const NcclCall* call : rank.calls) {
    if (series_of(*call).kind == Series::splits || call->time < backlog->since || call->time > backlog->seen) continue;
    if (call->time < finished_before(*backlog, call->stream, call->tid)) {
      any_finished = true;
      continue;
    }
    rank.oldest_unfinished = call;
    rank.older_may_be_unfinished = !any_finished && call->number != 1;
    return;
  }
}

CommunicatorRank view_rank(const Timeline& timeline, const Process& process, const NcclCommunicator& state,
                           WallTime at) {
  CommunicatorRank rank{&timeline, &process, &state, state.rank};
  rank.collectives = count_by(rank, {}, at);
  for (const NcclCall& call : state.calls) {
    if (wall_time_of(rank, call.time) <= at) rank.calls.push_back(&call);
  }
  find_unfinished(rank);
  rank.may_replay = process.cuda.has_captured;
  return rank;
}

// Empty if the two calls agree. Where nothing is reduced, NCCL only moves bytes, so the types may differ.
std::string_view difference(const NcclCall& a, const NcclCall& b) {
  const bool is_collective = series_of(a).kind == Series::collectives;
  if (is_collective && a.operation != b.operation) return "operation";
  if (a.reduction && a.type != b.type) return "type";
  const bool sizes_are_known = bytes_of(a) && bytes_of(b);
  if (sizes_are_known ? bytes_of(a) != bytes_of(b) : a.type == b.type && a.count != b.count) return "size";
  const auto is_built_in = [](const NcclCall& call) {
    return !nccl_reduction_name(call.reduction.value_or(-1)).empty();
  };
  if (is_built_in(a) && is_built_in(b) && a.reduction != b.reduction) return "reduction";
  return is_collective && a.peer != b.peer ? "root" : "";
}

class Comparison {
 public:
  Comparison(Communicator& communicator, const CollectivesQuery& query)
      : communicator_(communicator),
        ranks_(communicator.ranks),
        at_(query.at.value_or(WallTime::max())),
        clock_error_(query.clock_error) {
    for (std::size_t i = 0; i < ranks_.size(); i++) {
      if (ranks_[i].rank) by_rank_[*ranks_[i].rank] = i;
    }
  }

  void find_ranks_behind() {
    compare_with_the_foremost({Series::collectives}, "collective");
    compare_with_the_foremost({Series::splits}, "split");
    for (const auto& [rank, ahead] : by_rank_) {
      for (const NcclPeer& peer : ranks_[ahead].state->peers) {
        const auto other = by_rank_.find(peer.rank);
        if (other == by_rank_.end()) continue;
        compare(other->second, {Series::receives, rank}, ahead, {Series::sends, peer.rank}, "receive");
        compare(other->second, {Series::sends, rank}, ahead, {Series::receives, peer.rank}, "send");
      }
    }
    std::ranges::stable_sort(communicator_.behind, std::greater(), &RankBehind::duration);
  }

  void find_mismatch() {
    // The calls that belong together, by sender, receiver and number. A collective has neither of the first two.
    std::map<std::tuple<std::optional<int>, std::optional<int>, std::uint64_t>, std::vector<CallMismatch::Side>> places;
    for (std::size_t i = 0; i < ranks_.size(); i++) {
      const std::optional<int> own = ranks_[i].rank;
      for (const NcclCall* call : ranks_[i].calls) {
        const Series::Kind kind = series_of(*call).kind;
        if (call->number == 0) continue;
        if (kind == Series::collectives) places[{{}, {}, call->number}].push_back({i, call});
        if (kind == Series::sends && own) places[{own, call->peer, call->number}].push_back({i, call});
        if (kind == Series::receives && own) places[{call->peer, own, call->number}].push_back({i, call});
      }
    }
    WallTime earliest = WallTime::max();
    for (const auto& [place, sides] : places) {
      const WallTime time = wall_time_of(ranks_[sides[0].who], sides[0].call->time);
      if (auto mismatch = time < earliest ? mismatch_among(sides) : std::nullopt) {
        communicator_.mismatch = std::move(mismatch);
        earliest = time;
      }
    }
  }

 private:
  void compare_with_the_foremost(Series series, const char* missing) {
    const auto count = [&](const CommunicatorRank& rank) { return count_by(rank, series, at_); };
    const std::size_t foremost = std::ranges::max_element(ranks_, {}, count) - ranks_.begin();
    for (std::size_t who = 0; who < ranks_.size(); who++) compare(who, series, foremost, series, missing);
  }

  void compare(std::size_t who, Series own, std::size_t ahead, Series theirs, const char* missing) {
    const CommunicatorRank &rank = ranks_[who], &leader = ranks_[ahead];
    const auto made = count_by(rank, own, at_), wanted = count_by(leader, theirs, at_);
    if (!made || !wanted || *made >= *wanted || rank.may_replay) return;
    const NcclCall* call = call_from(leader, theirs, *made + 1);
    const WallTime since = wall_time_of(leader, call != nullptr ? call->time : leader.state->last_call);
    WallTime until = std::min(at_, wall_time_of(rank, rank.timeline->now()));
    if (rank.process->exit && rank.process->exit->wait_status) {
      until = std::min(at_, std::max(until, wall_time_of(leader, leader.timeline->now())));
    } else if (rank.process->exit || rank.timeline != leader.timeline) {
      // It may have made the call after its logs were last read.
      const Time left = rank.process->exit ? rank.process->exit->time : rank.timeline->now();
      until = std::min(at_, wall_time_of(rank, left) - oldest_reading);
      if (until - since <= clock_error_) return;
    }
    const bool is_the_one = call != nullptr && call->number == *made + 1;
    communicator_.behind.push_back({who, ahead, missing, *made + 1, *wanted - *made, is_the_one ? call : nullptr,
                                    std::max(until - since, Duration{}), own.kind == Series::collectives});
  }

  Communicator& communicator_;
  const std::vector<CommunicatorRank>& ranks_;
  const WallTime at_;
  const Duration clock_error_;
  std::map<int, std::size_t> by_rank_;
};

// Each process that has a communicator, from the timeline that follows it furthest.
std::vector<std::pair<const Timeline*, const Process*>> users_of_nccl(std::span<const Timeline* const> timelines) {
  std::map<std::pair<std::string_view, ProcessKey>, std::pair<const Timeline*, const Process*>> latest;
  for (const Timeline* timeline : timelines) {
    for (const auto& [key, process] : timeline->processes()) {
      if (process.cuda.nccl.communicators.empty()) continue;
      auto& known = latest[{timeline->header().host, key}];
      if (known.first == nullptr || known.first->now() < timeline->now()) known = {timeline, &process};
    }
  }
  std::vector<std::pair<const Timeline*, const Process*>> users;
  users.reserve(latest.size());
  for (const auto& [place, user] : latest) users.push_back(user);
  return users;
}

std::vector<Communicator> join_by_id(std::span<const Timeline* const> timelines, WallTime at) {
  std::vector<CommunicatorRank> ranks;
  for (const auto& [timeline, process] : users_of_nccl(timelines)) {
    for (const NcclCommunicator& state : process->cuda.nccl.communicators) {
      if (wall_time(timeline->header(), state.began) <= at) ranks.push_back(view_rank(*timeline, *process, state, at));
    }
  }
  // So a parent comes before its splits.
  std::ranges::stable_sort(ranks, {},
                           [](const CommunicatorRank& rank) { return wall_time_of(rank, rank.state->began); });
  std::vector<Communicator> joined;
  std::map<Address, std::size_t> by_id;
  for (CommunicatorRank& rank : ranks) {
    const Address id = rank.state->id;
    const std::size_t index = id == Address{} ? joined.size() : by_id.try_emplace(id, joined.size()).first->second;
    if (index == joined.size()) joined.push_back({id, rank.state->size});
    joined[index].ranks.push_back(std::move(rank));
  }
  return joined;
}

// A rank's place among the communicators that have been numbered so far, by its process and its `began`.
using RankPlaces = std::map<std::pair<const Process*, Time>, std::pair<const Communicator*, std::optional<int>>>;

// NCCL orders the ranks of a split by their keys, and then by their ranks in the parent.
void number_split(Communicator& split, const RankPlaces& places) {
  std::map<std::pair<int, int>, CommunicatorRank*> order;
  const Communicator* parent = nullptr;
  for (CommunicatorRank& rank : split.ranks) {
    const auto place = rank.state->split ? places.find({rank.process, rank.state->split->parent}) : places.end();
    if (place == places.end() || !place->second.second) return;
    parent = place->second.first;
    order[{rank.state->split->key, *place->second.second}] = &rank;
  }
  const auto is_accounted_for = [&](const CommunicatorRank& rank) {
    return rank.state->splits >= split.ranks[0].state->split->number &&
           rank.process->cuda.nccl.dropped_communicators == 0 && !rank.timeline->losses().contains(lost_cuda_calls);
  };
  if (parent == nullptr || !parent->why_not_compared.empty() || parent->size != std::ssize(parent->ranks) ||
      !std::ranges::all_of(parent->ranks, is_accounted_for))
    return;
  split.size = 0;
  for (const auto& [key, rank] : order) rank->rank = (*split.size)++;
}

std::string why_incomparable(const Communicator& communicator) {
  if (communicator.id == Address{}) return "its unique id is not known";
  std::set<int> taken;
  for (const CommunicatorRank& rank : communicator.ranks) {
    if (rank.state->size && rank.state->size != communicator.size) return "its ranks were given different sizes";
    if (rank.rank && !taken.insert(*rank.rank).second) return "two of its ranks were given the same number";
  }
  return {};
}

std::vector<int> unseen_ranks_of(const Communicator& communicator) {
  std::set<std::optional<int>> seen;
  for (const CommunicatorRank& rank : communicator.ranks) seen.insert(rank.rank);
  std::vector<int> unseen;
  for (int rank = 0; rank < communicator.size.value_or(0) && unseen.size() < most_unseen_ranks; rank++) {
    if (!seen.contains(rank)) unseen.push_back(rank);
  }
  return unseen;
}

}  // namespace

std::optional<CallMismatch> mismatch_among(const std::vector<CallMismatch::Side>& sides) {
  CallMismatch mismatch;
  for (const CallMismatch::Side& side : sides) {
    const auto agrees = [&](const auto& group) { return difference(*group[0].call, *side.call).empty(); };
    const auto group = std::ranges::find_if(mismatch.groups, agrees);
    (group == mismatch.groups.end() ? mismatch.groups.emplace_back() : *group).push_back(side);
  }
  if (mismatch.groups.size() < 2) return std::nullopt;
  std::ranges::stable_sort(mismatch.groups, std::greater(), [](const auto& group) { return group.size(); });
  mismatch.what = difference(*mismatch.groups[0][0].call, *mismatch.groups[1][0].call);
  return mismatch;
}

std::vector<Communicator> compare_collectives(std::span<const Timeline* const> timelines,
                                              const CollectivesQuery& query) {
  std::vector<Communicator> communicators = join_by_id(timelines, query.at.value_or(WallTime::max()));
  RankPlaces places;
  for (Communicator& communicator : communicators) {
    if (communicator.id != Address{}) number_split(communicator, places);
    std::ranges::stable_sort(communicator.ranks, {}, [](const CommunicatorRank& rank) {
      return std::pair(rank.rank, rank.process->program.rank);
    });
    for (const CommunicatorRank& rank : communicator.ranks)
      places[{rank.process, rank.state->began}] = {&communicator, rank.rank};
    communicator.why_not_compared = why_incomparable(communicator);
    if (!communicator.why_not_compared.empty()) continue;
    communicator.unseen_ranks = unseen_ranks_of(communicator);
    Comparison comparison(communicator, query);
    comparison.find_ranks_behind();
    if (std::ranges::none_of(communicator.ranks, &CommunicatorRank::may_replay)) comparison.find_mismatch();
  }
  return communicators;
}

std::vector<Communicator> communicators_of(const Timeline& timeline, const Process& process, Time time) {
  if (process.cuda.nccl.communicators.empty()) return {};
  // The last reading of a trace is a little later than the event that carries it.
  const auto at = time < timeline.now() ? std::optional(wall_time(timeline.header(), time)) : std::nullopt;
  std::vector<Communicator> communicators = compare_collectives(std::array{&timeline}, {at});
  std::erase_if(communicators, [&](const Communicator& each) {
    return std::ranges::count(each.ranks, &process, &CommunicatorRank::process) == 0;
  });
  return communicators;
}

const CudaStreamBacklog* oldest_unfinished_launch(const Process& process, Time time) {
  const CudaStreamBacklog* oldest = nullptr;
  if (!process.cuda.backlog) return nullptr;
  // A process that has called NCCL since the reading has moved on.
  const auto has_moved = [&](const NcclCommunicator& each) { return each.last_call > process.cuda.backlog->seen; };
  if (std::ranges::any_of(process.cuda.nccl.communicators, has_moved)) return nullptr;
  for (const CudaStreamBacklog& stream : process.cuda.backlog->streams) {
    if (!stream.oldest || stream.oldest->captured || stream.oldest->began > time) continue;
    if (oldest == nullptr || stream.oldest->began < oldest->oldest->began) oldest = &stream;
  }
  return oldest;
}

}  // namespace tracegpu
