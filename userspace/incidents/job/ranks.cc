#include "incidents/job/ranks.h"

#include <algorithm>
#include <climits>
#include <set>

#include "incidents/endings/complaint.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// Two recordings of one host agree this well, unless its clock was set between their anchors.
constexpr Duration anchor_error = 1ms;

WallTime failure_time(const Rank& rank) { return rank.failure ? rank.failure->time : WallTime::max(); }

// Those that only followed come after all that failed by themselves.
std::tuple<bool, bool, WallTime> place_of(const std::optional<RankFailure>& failure) {
  if (!failure) return {true, true, WallTime::max()};
  return {failure->followed, failure->followed && !failure->is_incident, failure->time};
}

auto place_of_rank(const Rank& rank) { return place_of(rank.failure); }

void note_failure(Rank& rank, RankFailure failure) {
  if (place_of(failure) < place_of(rank.failure)) rank.failure = std::move(failure);
}

void merge(Rank& known, const Rank& again) {
  Rank merged = place_of_rank(again) < place_of_rank(known) ? again : known;
  merged.end_unseen = (again.recorded_until > known.recorded_until ? again : known).end_unseen;
  merged.recorded_from = std::min(known.recorded_from, again.recorded_from);
  merged.recorded_until = std::max(known.recorded_until, again.recorded_until);
  merged.lost_events = known.lost_events || again.lost_events;
  merged.good_end = known.good_end ? known.good_end : again.good_end;
  known = std::move(merged);
}

Duration error_between(const Rank& a, const Rank& b, Duration clock_error) {
  if (a.recording == b.recording) return {};
  return a.host == b.host && std::chrono::abs(a.boot - b.boot) < anchor_error ? anchor_error : clock_error;
}

// If the ranks that failed all lost a peer, and one had just ended well, that one is the peer.
void find_early_leaver(JobRanks& job) {
  // A rank closes its connections before it has shut down, and the others notice at their next collective.
  constexpr Duration shutdown = 10s, longest_step = 35min;
  const auto& first = job.ranks[0].failure;
  if (!first || !first->lost_peer || !first->is_incident) return;
  const auto end_of = [](const Rank& rank) {
    return rank.good_end && !rank.failure ? rank.good_end->time : WallTime::max();
  };
  const auto leaver = std::ranges::min_element(job.ranks, {}, end_of);
  if (!leaver->number || end_of(*leaver) > first->time + shutdown || end_of(*leaver) < first->time - longest_step)
    return;
  leaver->failure = leaver->good_end;
  std::rotate(job.ranks.begin(), leaver, leaver + 1);
}

void put_in_order(JobRanks& job) {
  std::ranges::stable_sort(job.ranks, {}, place_of_rank);
  find_early_leaver(job);
  job.failed = std::ranges::count_if(job.ranks, [](const Rank& rank) { return rank.failure.has_value(); });
  if (job.failed == 0) return;
  const WallTime first = failure_time(job.ranks[0]);
  for (std::size_t i = 1; i < job.ranks.size(); i++) {
    const Rank& rank = job.ranks[i];
    if (rank.failure && !rank.failure->followed &&
        rank.failure->time - first <= error_between(job.ranks[0], rank, job.clock_error)) {
      job.too_close.push_back(i);
    } else if (!job.ranks[0].failure->is_hang &&
               (rank.recorded_from > first || (rank.end_unseen && rank.recorded_until < first))) {
      job.unrecorded.push_back(i);
    }
  }
}

}  // namespace

std::vector<Rank> ranks_of(const Timeline& timeline, const std::vector<Incident>& incidents, std::size_t recording) {
  const Header& header = timeline.header();
  const Rank blank{.host = header.host,
                   .recording = recording,
                   .boot = wall_time(header, Time{}),
                   .recorded_from = wall_time(header, timeline.window_start().value_or(header.started)),
                   .recorded_until = wall_time(header, timeline.now()),
                   .lost_events = timeline.lost_events() > 0};
  std::map<std::pair<JobId, std::optional<int>>, Rank> found;
  const auto rank_of = [&](const Process& process) -> Rank& {
    const Program& program = process.program;
    const auto [entry, added] = found.try_emplace({job_of(program), program.rank}, blank);
    Rank& rank = entry->second;
    rank.job = job_of(program);
    rank.world_size = std::max(rank.world_size, program.placing.world_size);
    rank.number = program.rank;
    const WallTime began = wall_time(header, process.key.started);
    rank.began = added ? began : std::min(rank.began, began);
    return rank;
  };

  std::map<const Process*, const Consequence*> followers;
  for (const Incident& incident : incidents) {
    if (incident.is<Slow>()) continue;
    const Process& process = *incident.process;
    RankFailure failure{wall_time(header, incident.time), process.pid(), process.name, incident.how_it_failed(), true};
    if (!incident.findings.empty()) failure.finding = incident.findings.front();
    const Complaint complaint = complaint_of(incident);
    const auto* hang = std::get_if<Hang>(&incident.what);
    failure.followed = failure.lost_peer = complaint == Complaint::lost_peer;
    failure.may_follow = blames_a_peer(complaint) || complaint == Complaint::lost_connection ||
                         (hang != nullptr && hang->end().obstacle == Obstacle::missing_rank);
    failure.is_hang = hang != nullptr;
    failure.is_plain_exit = incident.is<FailedExit>();
    note_failure(rank_of(process), std::move(failure));
    for (const Consequence& each : incident.consequences) followers[each.process] = &each;
  }
  // Where no process has a rank, those that the trace began with stand for the host.
  const bool ranked =
      std::ranges::any_of(timeline.processes(), [](const auto& each) { return each.second.program.rank.has_value(); });
  for (const auto& [key, process] : timeline.processes()) {
    if (ranked ? !leads_rank(timeline, process) : process.root != key) continue;
    Rank& rank = rank_of(process);
    rank.end_unseen = rank.end_unseen || !process.exit || !process.exit->wait_status;
    // Its exit is only the end of that incident.
    if (rank.failure && rank.failure->is_incident && rank.failure->pid == key.pid) continue;
    const Consequence* follows = followers.contains(&process) ? followers[&process] : nullptr;
    RankFailure failure{.pid = key.pid, .name = process.name, .followed = follows != nullptr};
    if (follows != nullptr && follows->exception != nullptr) {
      failure.time = wall_time(header, follows->time);
      failure.how = follows->exception->type;
    } else if (process.exit && ended_badly(process)) {
      failure.time = wall_time(header, process.exit->time);
      failure.how = describe_exit(*process.exit);
      failure.is_plain_exit = true;
    } else {
      if (ended_well(process))
        rank.good_end = {wall_time(header, process.exit->time), key.pid, process.name, describe_exit(*process.exit)};
      if (rank.good_end) rank.good_end->left_early = true;
      continue;
    }
    note_failure(rank, std::move(failure));
  }
  std::vector<Rank> ranks;
  for (auto& [key, rank] : found) ranks.push_back(std::move(rank));
  return ranks;
}

std::size_t JobRanks::hosts() const {
  std::set<std::string_view> names;
  for (const Rank& rank : ranks) names.insert(rank.host);
  return names.size();
}

std::size_t JobRanks::missing() const {
  std::set<int> numbers;
  int size = 0;
  for (const Rank& rank : ranks) {
    if (rank.number < 0) continue;
    numbers.insert(*rank.number);
    size = std::max({size, std::min(*rank.number, INT_MAX - 1) + 1, rank.world_size.value_or(0)});
  }
  return size - std::min<std::size_t>(size, numbers.size());
}

bool JobRanks::may_lack_culprit() const {
  if (failed == 0) return false;
  const RankFailure& first = *ranks[0].failure;
  return first.followed || (first.may_follow && (missing() > 0 || !unrecorded.empty()));
}

std::vector<JobRanks> group_into_jobs(const std::vector<Rank>& ranks, Duration clock_error) {
  std::vector<Rank> by_start = ranks;
  std::ranges::stable_sort(by_start, {}, [](const Rank& rank) { return std::tie(rank.job, rank.began); });
  std::vector<JobRanks> jobs;
  // A rank may be in several recordings of its host.
  std::map<std::pair<std::optional<int>, std::string>, Rank> distinct;
  const auto close_job = [&] {
    if (distinct.empty()) return;
    jobs.push_back({distinct.begin()->second.job.run, clock_error});
    for (auto& [key, rank] : std::exchange(distinct, {})) jobs.back().ranks.push_back(std::move(rank));
  };
  WallTime last_heard;
  for (const Rank& rank : by_start) {
    const Rank* other = distinct.empty() ? nullptr : &distinct.begin()->second;
    const auto same_number = distinct.lower_bound({rank.number, {}});
    const bool is_later_run = rank.job.slurm_job.empty() && rank.number && rank.began > last_heard + clock_error &&
                              same_number != distinct.end() && same_number->first.first == rank.number;
    if (other != nullptr && (other->job != rank.job || is_later_run)) close_job();
    last_heard = distinct.empty() ? rank.recorded_until : std::max(last_heard, rank.recorded_until);
    const auto [entry, added] = distinct.try_emplace({rank.number, rank.host}, rank);
    if (!added) merge(entry->second, rank);
  }
  close_job();
  std::ranges::for_each(jobs, put_in_order);
  std::ranges::stable_sort(jobs, {}, [](const JobRanks& job) { return failure_time(job.ranks[0]); });
  return jobs;
}

}  // namespace tracegpu
