#include "render/chart/lanes.h"

#include <fmt/format.h>

#include "incidents/job/job.h"
#include "incidents/pruning.h"
#include "render/text/report.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

std::string name_or(const std::string& name, const char* otherwise) { return name.empty() ? otherwise : name; }

std::optional<Time> if_earlier(Time started, Time seen) {
  return started < seen ? std::optional(started) : std::nullopt;
}

bool is_loader_worker(const Timeline& timeline, const Process& process) {
  const auto loads = [&](const StackRef& reference) {
    const Stack* stack = timeline.stack(reference);
    return stack != nullptr && find_frame(stack->frames, Role::loader_worker) != nullptr;
  };
  const Tid main = leader_of(process.pid());
  return std::ranges::any_of(process.looks, [&](const auto& look) {
    return look->thread(main) != nullptr && loads(look->thread(main)->snapshot.stack);
  });
}

// Every process below a rank inherits its number, so the number alone would name several lanes alike.
std::string part_of(const Timeline& timeline, const Process& process) {
  const std::string rank = process.program.rank ? fmt::format("rank {}", *process.program.rank) : "";
  if (is_loader_worker(timeline, process)) return rank.empty() ? "loader worker" : rank + "'s loader worker";
  const Process* top = &process;
  while (!rank.empty() && !leads_rank(timeline, *top)) {
    top = timeline.parent_of(*top);
    if (!plays(*top, Role::wrapper)) return "under " + rank;
  }
  return rank;
}

}  // namespace

const Process* ChartLanes::living(Pid pid) const {
  const Process* process = timeline_.process(pid, Time::max());
  return process != nullptr && !process->exit ? process : nullptr;
}

LaneId ChartLanes::lane_of(const Process& process) const {
  return id_of<LaneId>(LaneKind::process, recording(), process.pid(), process.key.started.time_since_epoch().count());
}

LaneId ChartLanes::lane_of(const Process& process, const Thread& thread) const {
  return id_of<LaneId>(LaneKind::thread, lane_of(process), thread.tid,
                       thread.origin.started.time_since_epoch().count());
}

std::optional<LaneId> ChartLanes::lane_at(Pid pid, Tid tid, Time time) const {
  const Process* process = timeline_.process(pid, time);
  if (process == nullptr) return std::nullopt;
  const Thread* thread = process->thread(tid, time);
  return thread != nullptr ? lane_of(*process, *thread) : lane_of(*process);
}

LaneId ChartLanes::overview(const std::string& name, std::uint64_t row) {
  const auto id = id_of<LaneId>(LaneKind::overview, recording(), std::hash<std::string>()(name), row);
  if (overviews_.insert(id).second) {
    describe({.id = id,
              .name = placement_.among_others ? fmt::format("{} on {}", name, timeline_.header().host) : name,
              .since = when(timeline_.now()),
              .recording = recording()});
  }
  return id;
}

ChartLanes::OpenProcess& ChartLanes::open(const Process& process, Time time, bool is_born) {
  const auto [entry, added] = open_.try_emplace(process.pid());
  OpenProcess& opened = entry->second;
  if (!added && opened.key == process.key) return opened;
  if (!added) close(opened, time);
  const LaneId id = lane_of(process);
  const Process* parent = timeline_.parent_of(process);
  opened = {{{id, LaneKind::process, {}, when(time), recording(), id, process.pid()},
             {},
             is_born ? std::nullopt : if_earlier(process.key.started, time)},
            process.key,
            parent != nullptr ? lane_of(*parent) : LaneId{}};
  describe(opened.lane);
  return opened;
}

void ChartLanes::follow_thread(OpenProcess& owner, const Process& process, Tid tid, Time time,
                               std::optional<ArrowId> arrow) {
  const auto thread = process.threads.find(tid);
  const LaneId id = thread != process.threads.end() ? lane_of(process, thread->second) : LaneId{};
  if (const auto old = owner.threads.find(tid); old != owner.threads.end() && old->second.lane.id != id) {
    draw_life(process, old->second, time, {});
    owner.threads.erase(old);
  }
  if (thread == process.threads.end()) return;
  const auto [entry, added] = owner.threads.try_emplace(tid);
  Life& life = entry->second;
  if (added) {
    life = {{id, LaneKind::thread, {}, when(time), recording(), owner.lane.id, process.pid(), tid},
            arrow,
            arrow ? std::nullopt : if_earlier(thread->second.origin.started, time)};
  } else if (life.lane.name == thread->second.name) {
    return;
  }
  life.lane.name = thread->second.name;
  describe(life.lane);
}

void ChartLanes::follow(const Process& process, Time time, std::optional<ArrowId> arrow) {
  OpenProcess& owner = open(process, time, arrow.has_value());
  if (process.exit) {
    close(owner, time);
    open_.erase(process.pid());
    return;
  }
  std::set<Tid> tids;
  for (const auto& [tid, life] : owner.threads) tids.insert(tid);
  for (const auto& [tid, thread] : process.threads) tids.insert(tid);
  for (const Tid tid : tids) follow_thread(owner, process, tid, time, arrow);
  set_counter(process.pid(), Counter::threads, time, std::ssize(owner.threads));
}

void ChartLanes::follow(const Process& process, Tid tid, Time time, std::optional<ArrowId> arrow) {
  OpenProcess& owner = open(process, time);
  const std::size_t before = owner.threads.size();
  follow_thread(owner, process, tid, time, arrow);
  if (owner.threads.size() != before) set_counter(process.pid(), Counter::threads, time, std::ssize(owner.threads));
}

void ChartLanes::draw_life(const Process& process, const Life& life, Time end, std::vector<Detail> details) {
  const bool is_thread = life.lane.kind == LaneKind::thread;
  if (is_thread) details.push_back({"tid", number(life.lane.tid)});
  details.push_back({"pid", number(life.lane.pid)});
  if (life.began_unseen) details.push_back({"began", "before it was recorded"});
  Mark mark{.lane = life.lane.id,
            .category = is_thread ? "thread" : "process",
            .name = name_or(life.lane.name, is_thread ? "thread" : "process"),
            .begin = life.lane.since,
            .end = std::max(life.lane.since, when(end)),
            .details = std::move(details),
            .arrows = life.arrow ? std::vector{*life.arrow} : std::vector<ArrowId>()};
  // A look can show that it has waited since before the trace.
  if (life.began_unseen && !process.looks.empty()) return older_lives_.push_back({std::move(mark), *life.began_unseen});
  draw(std::move(mark));
}

void ChartLanes::close(OpenProcess& closing, Time time) {
  const Process& process = timeline_.processes().at(closing.key);
  for (const auto& [tid, life] : closing.threads) draw_life(process, life, time, {});
  if (process.exit) {
    for (const Counter which : {Counter::threads, Counter::open_descriptors, Counter::device_memory})
      set_counter(process.pid(), which, time, 0);
  }
  const Program& program = process.program;
  Lane& lane = closing.lane;
  lane.name = name_or(process.name, "process");
  lane.facts = {closing.parent,
                placement_.among_others ? timeline_.header().host : "",
                program.job_id,
                program.rank,
                part_of(timeline_, process),
                fmt::format("{}", fmt::join(program.arguments, " ")),
                process.exit ? describe_exit(*process.exit) : ""};
  std::vector<Detail> details{{"command", lane.facts->command},
                              {"ended", name_or(lane.facts->ending, "not by the end of the trace")},
                              {"host", timeline_.header().host}};
  if (program.rank) details.push_back({"rank", *program.rank});
  if (!program.job_id.empty()) details.push_back({"job", program.job_id});
  if (process.inner_pid != process.pid()) details.push_back({"pid in its container", number(process.inner_pid)});
  draw_life(process, closing, time, std::move(details));
  if (may_have_failed(process)) {
    awaiting_diagnosis_[process.key] = std::move(lane);
  } else {
    describe(lane);
  }
}

void ChartLanes::close_ended() {
  for (auto next = open_.begin(); next != open_.end();) {
    const auto& exit = timeline_.processes().at(next->second.key).exit;
    if (exit) close(next->second, exit->time);
    next = exit ? open_.erase(next) : std::next(next);
  }
}

void ChartLanes::finish(const std::vector<Incident>& incidents, Time start) {
  close_ended();
  for (auto& [pid, process] : open_) close(process, timeline_.now());
  open_.clear();
  start_ = std::min(start_, start);
  for (auto& [life, began] : older_lives_) {
    life.begin = std::min(life.begin, when(std::max(began, start)));
    draw(std::move(life));
  }
  for (const Incident& incident : incidents) {
    const auto lane = awaiting_diagnosis_.find(incident.process->key);
    if (lane != awaiting_diagnosis_.end() && lane->second.facts->incident.empty())
      lane->second.facts->incident = incident.title();
  }
  for (const auto& [key, lane] : awaiting_diagnosis_) describe(lane);
}

std::int64_t ChartLanes::counter(Pid pid, Counter which) const {
  const auto& counters = open_.at(pid).counters;
  const auto found = counters.find(which);
  return found == counters.end() ? 0 : found->second;
}

void ChartLanes::set_counter(Pid pid, Counter which, Time time, std::int64_t value) {
  constexpr const char* names[] = {"threads", "descriptors open", "descriptors received", "device memory"};
  OpenProcess& owner = open_.at(pid);
  const auto id = id_of<LaneId>(LaneKind::counter, owner.lane.id, which);
  const auto known = owner.counters.find(which);
  if (known != owner.counters.end() && known->second == value) return;
  if (known == owner.counters.end()) {
    // Most processes never have a second thread or a GPU, and need no lane to say so.
    const std::int64_t usual = which == Counter::threads ? 1 : 0;
    if (value <= usual) return;
    describe({id, which == Counter::device_memory ? LaneKind::byte_counter : LaneKind::counter,
              names[static_cast<std::size_t>(which)], owner.lane.since, recording(), owner.lane.id, pid});
    // The table of descriptors is seen only at a failure, so what it held earlier is not known.
    if (which != Counter::open_descriptors && owner.lane.since < when(time)) canvas_.count(id, owner.lane.since, usual);
  }
  owner.counters[which] = value;
  canvas_.count(id, when(time), value);
}

void ChartLanes::warn(const Mark& mark, const Process& process) {
  draw(mark);
  draw({.lane = overview("Warnings"),
        .category = "warning",
        .name = fmt::format("{} {}: {}", process.name, process.pid(), mark.name),
        .begin = mark.begin,
        .details = mark.details});
}

}  // namespace tracegpu
