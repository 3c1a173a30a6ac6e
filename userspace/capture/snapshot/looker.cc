#include "capture/snapshot/looker.h"

#include <fmt/core.h>

#include <unistd.h>
#include <algorithm>
#include <sstream>
#include <thread>

#include "base/text.h"
#include "capture/detached_task.h"
#include "capture/snapshot/open_files.h"
#include "capture/snapshot/process_reader.h"
#include "capture/snapshot/stack_words.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A thread that spins in one call churns only the frames near the top of its stack.
bool has_same_stack(const ThreadLook& before, const ThreadLook& now) {
  constexpr std::uint64_t churned = 512;
  const std::uint64_t deep = std::max(number(before.snapshot.sp), number(now.snapshot.sp)) + churned;
  // The caller's own variables may lie nearer to the top than that, and they show that it has made another call.
  const std::uint64_t from =
      std::max(start_of_callers_frames(before.snapshot, deep), start_of_callers_frames(now.snapshot, deep));
  const auto rest_of = [&](const ThreadLook& thread) {
    const auto& raw = thread.snapshot.stack.raw;
    const std::string_view bytes = raw && !raw->memory.empty() ? raw->memory.front().bytes : std::string_view();
    return bytes.substr(std::min<std::uint64_t>(from - number(thread.snapshot.sp), bytes.size()));
  };
  return !rest_of(now).empty() && rest_of(before) == rest_of(now);
}

void continue_readings(const Look& earlier, Look& look) {
  constexpr std::size_t most_readings = 5;
  for (ThreadLook& thread : look.threads) {
    const ThreadLook* before = earlier.thread(thread.tid);
    if (before == nullptr) continue;
    std::vector<Reading> readings = before->readings;
    Reading now = thread.readings.back();
    now.same_stack = now.run_state == RunState::runs && has_same_stack(*before, thread);
    // A loop that polls is now and then caught awake, with its variables half set. Where it sleeps says more.
    Reading asleep = now;
    asleep.variables = readings.back().variables;
    if (now.busy_wait == 0 && now.run_state == RunState::runs &&
        readings.back().run_state == RunState::waits_with_timeout && !has_moved(readings.back(), asleep)) {
      thread = *before;
      now = asleep;
    }
    if (readings.size() == 1 && readings[0].run_state == RunState::runs &&
        now.run_state == RunState::waits_with_timeout)
      readings[0].variables = 0;
    readings.push_back(now);
    if (readings.size() > most_readings) readings.erase(readings.begin());
    thread.readings = std::move(readings);
  }
}

// A script that takes a snapshot of itself is waiting for us, and we are at work. So each such wait counts as just
// begun.
void credit_our_work(Pid pid, Look& look) {
  static const std::set<Pid> ancestors = [] {
    std::set<Pid> all;
    for (int above = getppid(); above > 1 && all.insert(Pid{above}).second;) {
      const auto fields = stat_fields(fmt::format("/proc/{}/stat", above));
      above = fields.size() > 1 ? parse_integer<int>(fields[1]).value_or(0) : 0;
    }
    return all;
  }();
  for (ThreadLook& thread : look.threads) {
    if (ancestors.contains(pid) && (thread.wait.kind == WaitKind::child || thread.wait.kind == WaitKind::descriptors))
      thread.readings.erase(thread.readings.begin(), thread.readings.end() - 1);
  }
}

// The names under which others hold what this process waits on.
std::set<WantedEnd> ends_wanted_by(const Look& look, std::uint32_t uid) {
  std::set<WantedEnd> wanted;
  for (const ThreadLook& thread : look.threads) {
    for (const AwaitedDescriptor& awaited : thread.wait.descriptors) {
      const OpenFile* file = look.file(awaited.number);
      if (file == nullptr) continue;
      if (file->kind == OpenKind::pipe || thread.wait.kind == WaitKind::file_lock) wanted.insert({uid, file->name});
      if (file->socket && file->socket->peer_inode != 0)
        wanted.insert({uid, fmt::format("socket:[{}]", file->socket->peer_inode)});
    }
    for (const std::string& path : thread.paths) wanted.insert({uid, path});
  }
  return wanted;
}

void search_outside(const std::vector<LookTarget>& targets, const std::atomic<Time>& deadline, JobLook& job) {
  using Holders = std::multimap<WantedEnd, OutsideHolder>;
  std::set<WantedEnd> wanted;
  std::set<Pid> members;
  for (const LookTarget& target : targets) {
    members.insert(target.pid);
    wanted.merge(ends_wanted_by(job.processes[target.pid], target.tasks.front().task.uid));
  }
  if (wanted.empty()) return;
  const auto detached = std::make_shared<DetachedTask<Holders>>(Holders());
  detached->start([=] { detached->hand_in(find_outside_holders(wanted, members, detached->reads)); });
  const bool searched = detached->wait(deadline);
  detached->take_future();
  const Holders holders = detached->result();
  for (const LookTarget& target : targets) {
    Look& look = job.processes[target.pid];
    look.outside_searched = searched;
    for (const WantedEnd& end : ends_wanted_by(look, target.tasks.front().task.uid)) {
      for (auto [next, last] = holders.equal_range(end); next != last; ++next) look.outside.push_back(next->second);
    }
  }
}

}  // namespace

bool LookTarget::uses_cuda() const {
  return code && std::ranges::any_of(*code, [](const auto& range) {
           return range.second.file && module_is(Role::gpu_driver, base_name(range.second.file->path));
         });
}

Reading read_schedule(Pid pid, Tid tid) {
  Reading reading{.time = Clock::now()};
  std::istringstream(read_file(fmt::format("/proc/{}/task/{}/schedstat", pid, tid)).value_or("")) >> reading.cpu_ns >>
      reading.queued_ns >> reading.turns;
  return reading;
}

JobLook Looker::look(const std::vector<LookTarget>& targets, const JobLook& earlier, bool thorough) {
  constexpr std::size_t most_at_once = 8;
  std::erase_if(stuck_, [](const auto& entry) { return entry.second.wait_for(0s) == std::future_status::ready; });
  const auto sockets = std::make_shared<SocketTables>();
  const auto earlier_look = [&](Pid pid) {
    const auto found = earlier.processes.find(pid);
    return found != earlier.processes.end() ? &found->second : nullptr;
  };
  std::vector<std::shared_ptr<DetachedTask<Look>>> tasks;
  const auto start = [&](const LookTarget& target) {
    Look outline = outline_of(target);
    outline.gap = "its memory did not answer, as when a thread is stuck in the kernel with the address space locked";
    const auto detached = tasks.emplace_back(std::make_shared<DetachedTask<Look>>(outline));
    if (stuck_.contains(target.pid) || Clock::now() >= deadline_.load()) return;
    const Look* before = earlier_look(target.pid);
    detached->start([detached, target, sockets, look = std::move(outline),
                     before = before != nullptr ? *before : Look()]() mutable {
      read_threads(target, &before, look, detached->reads);
      look.gap = "its descriptors did not answer";
      detached->hand_in(look);
      read_relations(target, *sockets, look, detached->reads);
      look.gap = target.lacks_threads ? "some of its threads were not listed" : "";
      detached->hand_in(std::move(look));
    });
  };

  JobLook job;
  for (std::size_t i = 0; i < targets.size(); i++) {
    while (tasks.size() < std::min(i + most_at_once, targets.size())) start(targets[tasks.size()]);
    const Pid pid = targets[i].pid;
    if (!stuck_.contains(pid)) {
      const bool answered = tasks[i]->wait(deadline_);
      const std::shared_future<void> done = tasks[i]->take_future();
      if (!answered && done.valid()) stuck_[pid] = done;
    }
    Look& look = job.processes[pid] = tasks[i]->result();
    if (!look.gap.empty() && Clock::now() >= deadline_.load())
      look.gap = "trace-gpu was asked to stop before it had read it";
    for (ThreadLook& thread : look.threads) {
      Reading& reading = thread.readings.back();
      if (thread.tid == leader_of(pid) || reading.busy_wait != 0) reading.nccl_calls = targets[i].nccl_calls;
    }
    if (const Look* before = earlier_look(pid)) continue_readings(*before, look);
    credit_our_work(pid, look);
  }
  if (thorough) search_outside(targets, deadline_, job);
  return job;
}

}  // namespace tracegpu
