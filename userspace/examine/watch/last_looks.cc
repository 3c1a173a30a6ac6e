#include "examine/watch/last_looks.h"

#include <fmt/core.h>

#include "base/error.h"
#include "capture/proc_files.h"
#include "timeline/labels.h"

namespace tracegpu {
namespace {

// A shorter one would give too few samples to say anything.
constexpr Duration shortest_sampled_span = std::chrono::seconds(1);

// A thread that keeps a CPU busy may be getting on though nothing that a look compares has changed. With CUDA, the
// counts of its calls would have.
bool is_at_work(const LookTarget& target, const JobLook& looks) {
  const std::vector<Reading>& readings = looks.processes.at(target.pid).threads.front().readings;
  const Reading& now = readings.back();
  return readings.size() > 1 && (has_moved(readings.end()[-2], now) ||
                                 (now.run_state == RunState::runs && now.busy_wait == 0 && !target.uses_cuda()));
}

}  // namespace

LastLooks::LastLooks(Collector& collector, LookReason reason, Duration span, bool thorough,
                     std::function<bool(Pid)> is_wanted)
    : collector_(collector),
      reason_(reason),
      thorough_(thorough),
      is_wanted_(std::move(is_wanted)),
      span_(span),
      left_(span > Duration{} ? 5 : 1) {}

void LastLooks::cut_short() {
  left_ = std::min(left_, 1);
  is_cut_short_ = true;
  profiler_.stop();
  looker_.give_up_at(Clock::now() + std::chrono::seconds(4));
}

// `left` looks are to come after this one.
JobSample LastLooks::take(LookOrder order, int left) {
  using namespace std::chrono_literals;
  const std::vector<LookTarget> targets = order.targets;
  next_ = Clock::now() + span_ / 4;
  JobSample sample = take_look(looker_, std::move(order), latest_ ? &*latest_ : nullptr);
  moves_ = moves_ ||
           (reason_ == LookReason::asked && span_ >= shortest_sampled_span &&
            std::ranges::any_of(targets, [&](const LookTarget& target) { return is_at_work(target, sample.job); }));
  if (moves_ && left == 0) {
    sample.profiles = profiler_.finish(targets, sample.job);
  } else if (moves_) {
    const Time end = began_ + std::max(span_, std::min<Duration>(3 * span_, 9s));
    next_ = std::max(next_, Clock::now() + (end - Clock::now()) / left);
    profiler_.sample(targets, sample.job, next_);
  }
  return sample;
}

bool LastLooks::advance(std::vector<Event>& events) {
  if (look_.valid()) {
    if (look_.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready) return false;
    latest_ = look_.get();
    first_ = first_.value_or(latest_->time);
  }
  if (left_ == 0) {
    add_look_events(*latest_, reason_, *first_, Clock::now(), events);
    add_profile_events(latest_->profiles, Clock::now(), events);
    collector_.hold_files_of_looks(events);
    return true;
  }
  if (Clock::now() < next_ && !is_cut_short_) return false;
  std::vector<Pid> pids = collector_.traced();
  if (is_wanted_) std::erase_if(pids, std::not_fn(is_wanted_));
  LookOrder order = LookOrder::prepare(collector_, pids, thorough_ && left_ == 1, events);
  left_--;
  look_ = std::async(std::launch::async, &LastLooks::take, this, std::move(order), left_);
  return false;
}

std::vector<Pid> processes_of_job(const std::string& id) {
  // A container and a pod are known by the start of their long ids.
  constexpr std::size_t shortest_prefix = 8;
  std::vector<Pid> pids;
  for (const auto& [pid, program] : running_programs()) {
    const Labels labels = labels_of(program);
    const bool by_prefix =
        id.size() >= shortest_prefix && (labels.container.starts_with(id) || labels.pod_uid.starts_with(id));
    if (program.job_id == id || labels.slurm_job == id || by_prefix) pids.push_back(pid);
  }
  if (pids.empty())
    throw Error(ExitStatus::cannot_trace, fmt::format("no running process belongs to job {}; name one with -p", id));
  return pids;
}

}  // namespace tracegpu
