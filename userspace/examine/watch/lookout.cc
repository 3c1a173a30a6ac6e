#include "examine/watch/lookout.h"

#include <algorithm>
#include <csignal>

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// Looks that nothing has asked for may take five seconds at once, and a hundredth of the time after that.
constexpr int look_price = 100;
constexpr Duration look_credit = 5s * look_price;

bool is_an_end(const Event& event) {
  if (const auto* exited = std::get_if<ProcessExited>(&event.what)) return exited->wait_status.value_or(0) != 0;
  if (const auto* seen = std::get_if<ExceptionSeen>(&event.what)) return seen->occasion == Occasion::uncaught;
  const auto* signal = std::get_if<Signal>(&event.what);
  return signal != nullptr && (signal->number == SIGTERM || signal->number == SIGKILL || signal->number == SIGABRT);
}

}  // namespace

Duration Lookout::pulse_interval() const {
  return std::clamp<Duration>(options_.hang_after.value_or(1h) / 4, 50ms, 1s);
}

Time Lookout::next_due() const {
  if (std::ranges::any_of(jobs_, [](const auto& each) { return each.second.look.valid(); })) return Clock::now() + 20ms;
  return options_.without_ranks || principals_.any_rank() || !jobs_.empty() ? next_pulse_ : Time::max();
}

void Lookout::notice_failure(const Event& event, std::vector<Event>& events) {
  if (!failures_.notice(event) && !is_an_end(event)) return;
  for (auto& [id, job] : jobs_) {
    if (job.standstill.is_principal(event.pid)) job.standstill.on_failure(event.time, events);
  }
}

std::vector<Event> Lookout::pass(std::vector<Event> events) {
  std::vector<Event> own;
  for (std::size_t i = 0; i < events.size(); i++) {
    notice_failure(events[i], own);
    principals_.observe(events[i]);
    // A look goes ahead of the failure that calls for it, while its process still belongs to its job.
    events.insert(events.begin() + static_cast<std::ptrdiff_t>(i), own.begin(), own.end());
    i += std::exchange(own, {}).size();
  }
  for (auto& [id, job] : jobs_) {
    if (!job.look.valid() || job.look.wait_for(0s) != std::future_status::ready) continue;
    try {
      job.standstill.take(job.look.get(), job.has_ranks, events);
    } catch (const std::exception&) {
      // Memory ran out. The next look starts afresh.
    }
  }
  collector_.hold_files_of_looks(events);
  if (const Time now = Clock::now(); now >= next_pulse_ && next_due() != Time::max()) take_pulse(now, events);
  return events;
}

void Lookout::take_pulse(Time now, std::vector<Event>& events) {
  next_pulse_ = now + pulse_interval();
  std::map<std::uint64_t, std::vector<Pid>> members;
  for (const Pid pid : principals_.all()) members[job_of_(pid)].push_back(pid);
  const auto has_ranks = [&](const std::vector<Pid>& pids) {
    return std::ranges::any_of(pids, [&](Pid pid) { return principals_.has_rank(pid); });
  };
  std::erase_if(members, [&](const auto& each) {
    return each.first == 0 || (!options_.without_ranks && !has_ranks(each.second));
  });
  std::erase_if(jobs_, [&](const auto& each) { return !members.contains(each.first); });
  for (const auto& [id, pids] : members) {
    Watched& job = jobs_.try_emplace(id, Watched{{options_.hang_after, now}}).first->second;
    if (job.look.valid()) continue;
    job.has_ranks = has_ranks(pids);
    std::map<Pid, Reading> pulse;
    for (const Pid pid : principals_.among(pids)) pulse[pid] = read_schedule(pid, leader_of(pid));
    if (!job.standstill.wants_look(pulse, now, looks_paid_until_.load() - now > look_credit)) continue;

    const auto task = std::make_shared<std::packaged_task<std::shared_ptr<const Sighting>()>>(
        [this, order = LookOrder::prepare(collector_, pids, job.standstill.is_due(now + pulse_interval()), events),
         earlier = job.standstill.latest()]() mutable {
          const Time began = Clock::now();
          auto sighting = std::make_shared<const Sighting>(
              take_look(looker_, std::move(order), std::exchange(earlier, nullptr).get()));
          looks_paid_until_ = std::max(looks_paid_until_.load(), began) + (sighting->time - began) * look_price;
          return sighting;
        });
    job.look = task->get_future();
    if (!work_) work_.emplace();
    work_->post([task] { (*task)(); });
  }
}

}  // namespace tracegpu
