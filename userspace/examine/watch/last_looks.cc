#include "examine/watch/last_looks.h"

#include <fmt/core.h>

#include "base/error.h"
#include "capture/proc_files.h"
#include "timeline/labels.h"

namespace tracegpu {

LastLooks::LastLooks(Collector& collector, LookReason reason, Duration span, bool thorough,
                     std::function<bool(Pid)> is_wanted)
    : collector_(collector),
      reason_(reason),
      thorough_(thorough),
      is_wanted_(std::move(is_wanted)),
      left_(span > Duration{} ? 5 : 1),
      gap_(span / 4) {}

void LastLooks::cut_short() {
  left_ = std::min(left_, 1);
  next_ = {};
  looker_.give_up_at(Clock::now() + std::chrono::seconds(4));
}

bool LastLooks::advance(std::vector<Event>& events) {
  if (look_.valid()) {
    if (look_.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready) return false;
    latest_ = look_.get();
    first_ = first_.value_or(latest_->time);
  }
  if (left_ == 0) {
    add_look_events(*latest_, reason_, *first_, Clock::now(), events);
    collector_.hold_files_of_looks(events);
    return true;
  }
  if (Clock::now() < next_) return false;
  next_ = Clock::now() + gap_;
  std::vector<Pid> pids = collector_.traced();
  if (is_wanted_) std::erase_if(pids, std::not_fn(is_wanted_));
  LookOrder order = LookOrder::prepare(collector_, pids, thorough_ && left_ == 1, events);
  left_--;
  look_ = std::async(std::launch::async, take_look, std::ref(looker_), std::move(order), latest_ ? &*latest_ : nullptr);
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
