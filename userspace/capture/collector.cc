#include "capture/collector.h"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/poll.h>
#include <sys/utsname.h>

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <csignal>
#include <set>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "capture/code/jit_finder.h"
#include "capture/cuda/capture.h"
#include "capture/cuda/dump_finder.h"
#include "capture/cuda/memory_watch.h"
#include "capture/descriptors/pairing.h"
#include "capture/kernel/decoder.h"
#include "capture/kernel/kernel_programs.h"
#include "capture/kernel/mapping_feed.h"
#include "capture/last_words/constants.h"
#include "capture/outside/fabric.h"
#include "capture/outside/port_holder.h"
#include "capture/pace.h"
#include "capture/proc_files.h"
#include "capture/python/finder.h"
#include "capture/snapshot/process_memory.h"
#include "capture/spawned_ranks.h"
#include "capture/task_scan.h"
#include "capture/uprobes/checkpoints.h"
#include "timeline/cuda/codes.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration upkeep_interval = 1s;
// How long the end of a trace waits for the record of an exit that has begun.
constexpr Duration longest_exit = 1s;

Header describe_host(const Features& features, const KernelPrograms& programs) {
  utsname system{};
  uname(&system);
  return {.host = valid_utf8(system.nodename),
          .kernel = system.release,
          .architecture = system.machine,
          .cpu = cpu_field("model name"),
          .cpu_flags = cpu_field("flags"),
          .started = Clock::now(),
          .wall_clock_ns = std::chrono::system_clock::now().time_since_epoch().count(),
          .hooks = programs.hooks(),
          .missing = features.missing(),
          .cpus = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN))};
}

// From Linux 6.12, a thread with a short time slice is run sooner after it wakes. Its share of the CPU stays the same.
void ask_for_short_slices() {
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t slice_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0 || attributes.policy != SCHED_OTHER)
    return;
  attributes.slice_ns = 300'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

std::uint64_t scope_of(const CaptureOptions& options) {
  if (options.whole_host) return TG_WHOLE_HOST;
  return options.cgroup.empty() ? 0 : cgroup_id_of(options.cgroup);
}

}  // namespace

class Collector::Sources final : public DecoderListener {
 public:
  explicit Sources(const CaptureOptions& options)
      : features_(Features::probe(options.without)),
        programs_(features_,
                  {scope_of(options), options.event_ring_size, options.failure_ring_size, options.last_words,
                   options.shares_rings, options.looks_once},
                  [this](std::string_view record) { decoder_.decode(record); }),
        wakeups_(epoll_create1(EPOLL_CLOEXEC)),
        cuda_(options.cuda, programs_, features_, inspector_, uprobes_, wakeups_.get(), pending_),
        gpu_memory_(code_, !options.shares_rings && geteuid() == 0) {
    if (features_.has(Feature::mapping_records) && programs_.has_hooks()) mappings_.emplace();
    ask_for_short_slices();
    header_ = describe_host(features_, programs_);
    header_.without_last_words = !options.last_words;
    std::vector<int> fds = mappings_ ? mappings_->wakeup_fds() : std::vector<int>();
    fds.push_back(programs_.wakeup_fd());
    for (const int fd : fds) {
      // A ring with records in it is always readable. Only a program's wakeup should end a wait.
      epoll_event interest{.events = EPOLLIN | EPOLLET};
      epoll_ctl(wakeups_.get(), EPOLL_CTL_ADD, fd, &interest);
    }
  }

  std::vector<Event> attach(const std::vector<Pid>& pids) {
    // All that the scan finds is dated here, ahead of every live event, so those replay on top of it.
    const Time before = Clock::now();
    for (const Pid pid : pids) programs_.trace(pid);
    const TaskScan scan(programs_);
    for (const Pid pid : pids) {
      if (scan.has(pid)) continue;
      programs_.forget(pid);
      require_process(pid);
      throw Error(ExitStatus::cannot_trace,
                  fmt::format("cannot attach to {}: it is a kernel thread, or is exiting", pid));
    }
    // Any other was forked after the hooks went on, and is on record.
    std::set<Pid> fresh(pids.begin(), pids.end());
    for (const tg_task_found& found : scan.tasks) {
      const Pid pid{static_cast<int>(found.task.pid)};
      if (scan.adopted.contains(pid) || time_from_ns(found.task.process_started) < made_) fresh.insert(pid);
    }
    take_in(scan.tasks, fresh, before);
    note_unseen(scan.missed_processes(programs_));
    cuda_.drain(before);
    // This opens their files, which must not wait: a target may be about to die.
    return release(before);
  }

  void wait(int also, Duration limit) {
    const Duration interval = pace_.interval(pending_, Clock::now());
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Duration>(limit, 0s, interval));
    std::array<pollfd, 2> fds{{{wakeups_.get(), POLLIN, 0}, {also, POLLIN, 0}}};
    ::poll(fds.data(), fds.size(), static_cast<int>(timeout.count()));
    std::array<epoll_event, 64> woken;
    if (fds[0].revents != 0) epoll_wait(wakeups_.get(), woken.data(), woken.size(), 0);
  }

  std::vector<Event> poll() {
    const Time now = Clock::now();
    const bool whole = drain(now, now - last_upkeep_ >= upkeep_interval);
    const Time until = horizon_.after_look(now, whole);
    std::vector<Event> events = release(until);
    cuda_.look(until, events);
    return events;
  }

  std::vector<Event> poll_all() {
    const Time began = Clock::now();
    const auto is_settled = [&](Time now) {
      const bool whole = drain(now, true);
      return (whole || now - began > longest_hold) && (!awaits_an_exit() || now - began > longest_exit);
    };
    while (!is_settled(Clock::now())) wait(-1, 1ms);
    cuda_.drain(Clock::now(), true);
    return release(Time::max());
  }

  std::vector<Event> finish(const std::string& reason) {
    std::vector<Event> events = poll_all();
    cuda_.finish(events);
    events.push_back({.time = Clock::now(), .what = TraceEnded{reason}});
    return events;
  }

  std::vector<LookTarget> look_targets(const std::vector<Pid>& pids, std::vector<Event>& events) {
    const std::set<Pid> wanted(pids.begin(), pids.end());
    const TaskScan scan(programs_);
    needs_recovery_ = needs_recovery_ || !scan.adopted.empty();
    std::vector<LookTarget> targets;
    for (const tg_task_found& found : scan.tasks) {
      const Pid pid{static_cast<int>(found.task.pid)};
      if (!wanted.contains(pid)) continue;
      if (targets.empty() || targets.back().pid != pid) {
        targets.push_back({pid,
                           {},
                           code_.code_of(pid),
                           python_.interpreter_of(pid),
                           header_.without_last_words,
                           scan.misses_threads_of(pid)});
      }
      targets.back().tasks.push_back(found);
    }
    std::set<Pid> unseen;
    std::ranges::copy_if(wanted, std::inserter(unseen, unseen.end()), [&](Pid pid) {
      return !scan.has(pid) && programs_.traces(pid) && scan.misses_threads_of(pid);
    });
    note_unseen(unseen);
    cuda_.finish(events);
    const RegisterReader register_reader = programs_.register_reader();
    for (LookTarget& target : targets) {
      target.refresh_registers = register_reader;
      target.nccl_calls = cuda_.nccl_calls(target.pid);
      if (auto fabric = fabric_.state_of(target.pid, Clock::now())) events.push_back(std::move(*fabric));
    }
    return targets;
  }

  void on_exec(Time time, Pid pid, std::uint32_t mount_namespace, std::uint32_t uid) override {
    code_.note_view(time, pid, mount_namespace, uid);
  }
  void on_checkpoint(Pid pid) override { checkpoints_.begin(pid); }
  void on_module(Pid pid, Address address, const ElfHead& head) override { code_.note_module(pid, address, head); }
  void on_cgroup_entry(Time time, const tg_task& task) override { entered_.emplace_back(time, task); }

 private:
  friend class Collector;

  void note_unseen(const std::set<Pid>& pids) {
    Lost lost{"unseen-processes", losses_["unseen-processes"] + pids.size()};
    for (const Pid pid : pids) lost.shares.push_back({pid, 1});
    note_loss(std::move(lost));
  }

  void take_in(const tg_task& task, Time time, bool first_of_process) {
    if (first_of_process) {
      code_.note_view(time, Pid(task.pid), task.mount_namespace, task.uid);
      const bool readable = unreadable_.erase(Pid(task.pid)) == 0;
      read_process(task, time, readable, pending_);
      if (readable) read_mappings(task, time, pending_);
    }
    Origin origin = origin_of(task);
    origin.older_than_trace = true;
    pending_.push_back(
        {.event = {time, Pid(task.pid), Tid(task.tid), ThreadStarted{valid_utf8(text_in(task.name)), origin}}});
  }

  void take_in(const std::vector<tg_task_found>& tasks, const std::set<Pid>& pids, Time time) {
    std::uint32_t previous = 0;
    for (const tg_task_found& found : tasks) {
      if (pids.contains(Pid(found.task.pid)) && state_name(found.state, false) == "uninterruptible" &&
          !memory_answers(found.task))
        unreadable_.insert(Pid(found.task.pid));
    }
    for (const tg_task_found& found : tasks) {
      if (pids.contains(Pid(found.task.pid)))
        take_in(found.task, time, std::exchange(previous, found.task.pid) != found.task.pid);
    }
  }

  void take_in_cgroup_entries() {
    for (const auto& [time, leader] : std::exchange(entered_, {})) {
      take_in(leader, time, true);
      if (leader.threads == 1) continue;
      const TaskScan scan(programs_);
      needs_recovery_ = needs_recovery_ || !scan.adopted.empty();
      for (const tg_task_found& found : scan.tasks) {
        if (found.task.pid == leader.pid && found.task.tid != leader.tid) take_in(found.task, time, false);
      }
    }
  }

  // After a loss the picture may be stale, and stale code maps would give wrong names. /proc has the truth.
  void recover(Time now) {
    const TaskScan scan(programs_);
    std::set<Pid> stale = scan.adopted;
    for (const tg_task_found& found : scan.tasks) {
      if (lacks_mappings_.contains(Pid(found.task.pid)) || !code_.knows(Pid(found.task.pid)))
        stale.insert(Pid(found.task.pid));
    }
    take_in(scan.tasks, stale, now);
    // One that is still known a round after it ended has had its exit lost.
    std::set<Pid> ended;
    for (const Pid pid : code_.known()) {
      if (programs_.traces(pid)) continue;
      if (!ended_.contains(pid)) {
        ended.insert(pid);
      } else {
        pending_.push_back({.event = {now, pid, leader_of(pid), ProcessExited{}}});
      }
    }
    ended_ = std::move(ended);
    needs_recovery_ = !ended_.empty();
    lacks_mappings_.clear();
  }

  // It is dated ahead of the events that are pending, among which may be the exit of a process that it concerns.
  void note_loss(Lost lost) {
    if (std::exchange(losses_[lost.source], lost.total) == lost.total && lost.shares.empty()) return;
    needs_recovery_ = needs_recovery_ || (lost.source != repeated_signals && lost.source != lost_cuda_calls);
    pending_.push_back({.event = {.time = std::max(released_until_, header_.started), .what = std::move(lost)}});
  }

  // `has_all_forks` says that the kernel's rings have been read past the marks of perf's.
  void drain_mappings(MappingFeed& feed, bool has_all_forks) {
    std::set<Pid> starting;
    for (const Captured& captured : pending_) {
      if (const auto* forked = std::get_if<Forked>(&captured.event.what)) starting.insert(forked->child);
      if (std::holds_alternative<ProcessFound>(captured.event.what)) starting.insert(captured.event.pid);
    }
    const auto is_wanted = [&](Pid pid) { return !has_all_forks || code_.knows(pid) || starting.contains(pid); };
    MappingFeed::Gaps gaps = feed.drain(is_wanted, programs_.settings().shares_rings != 0, pending_);
    const std::uint32_t round = programs_.next_round();
    // An overflow concerns only the processes that were mapping memory at the time.
    if (gaps.overflowed) {
      std::ranges::copy(code_.known(), std::inserter(starting, starting.end()));
      for (const Pid pid : starting) {
        if (!features_.sees_unmappings() || programs_.may_have_mapped_since(pid, round - 2)) gaps.shed[pid]++;
      }
    }
    Lost lost{"mapping-ring", losses_["mapping-ring"]};
    for (const auto& [pid, count] : gaps.shed) {
      lost.total += count;
      lost.shares.push_back({pid, count});
      lacks_mappings_.insert(pid);
    }
    note_loss(std::move(lost));
  }

  // A process leaves the traced set a moment before its exit is written. After a loss, that may never come.
  bool awaits_an_exit() const {
    if (needs_recovery_) return false;
    std::set<Pid> exited;
    for (const Captured& captured : pending_) {
      if (std::holds_alternative<ProcessExited>(captured.event.what)) exited.insert(captured.event.pid);
    }
    return std::ranges::any_of(code_.known(), [&](Pid pid) { return !exited.contains(pid) && !programs_.traces(pid); });
  }

  // False if a record that is still being written has kept some of the earlier ones back.
  bool drain(Time now, bool upkeep) {
    if (mappings_) mappings_->mark();
    bool whole = programs_.drain();
    take_in_cgroup_entries();
    if (mappings_) drain_mappings(*mappings_, whole);
    whole = cuda_.drain(now) && whole;
    note_loss(cuda_.take_losses());
    for (Lost& lost : programs_.new_losses()) note_loss(std::move(lost));
    if (needs_recovery_ && now - last_recovery_ >= upkeep_interval) {
      recover(now);
      last_recovery_ = now;
    }
    if (!upkeep) return whole;
    last_upkeep_ = now;
    note_loss({"skipped-hooks", programs_.skipped_runs()});
    decoder_.forget_pages_before(now - 10s);
    uprobes_.release_idle(now);
    checkpoints_.end_finished();
    fabric_.refresh(now);
    return whole;
  }

  // The command of a sender that is traced is on record already.
  void add_senders_command(Pid target, Signal& signal) const {
    const Actor* sender = sender_of(signal);
    const bool fatal = signal.number == SIGKILL || is_crash_signal(signal.number) || asks_to_stop(signal.number);
    if (sender != nullptr && fatal && code_.knows(target) && !code_.knows(sender->pid))
      signal.context_command = read_arguments(sender->pid);
  }

  // Adds an event, with what can only be found out while it is fresh.
  void complete(Captured& captured, std::vector<Event>& events) {
    Event& event = captured.event;
    pairing_.observe(captured);
    if (auto* kill = std::get_if<OomKill>(&event.what)) add_largest_users(code_.known(), kill->largest);
    if (const auto* fault = std::get_if<Fault>(&event.what); fault != nullptr && fault->code > 0) {
      for (CodeChanged& changed : code_.changed_files(event.pid))
        events.push_back({event.time, event.pid, event.tid, std::move(changed)});
    }
    if (auto* signal = std::get_if<Signal>(&event.what)) add_senders_command(event.pid, *signal);
    if (auto* call = std::get_if<OutsideCall>(&event.what)) port_holders_.observe(event.pid, *call);
    if (auto fabric = fabric_.observe(event)) events.push_back(std::move(*fabric));
    if (auto census = gpu_memory_.observe(event)) events.push_back(std::move(*census));
    if (auto dump = gpu_dumps_.observe(event)) events.push_back(std::move(*dump));
    jit_.observe(captured);
    if (const auto code = captured.unread_texts.empty() ? nullptr : code_.code_of(event.pid))
      add_unread_constants(std::get<AbortTexts>(event.what), captured.unread_texts, *code, inspector_);
    auto interpreter = python_.observe(captured);
    auto rank = spawned_ranks_.observe(event);
    events.push_back(std::move(event));
    if (interpreter) events.push_back(std::move(*interpreter));
    if (rank) events.push_back(std::move(*rank));
  }

  std::vector<Event> release(Time until) {
    // An event is large, so the order is worked out on indexes.
    std::vector<std::pair<Time, std::size_t>> order;
    order.reserve(pending_.size());
    for (std::size_t i = 0; i < pending_.size(); i++) order.emplace_back(pending_[i].event.time, i);
    std::ranges::sort(order);
    std::vector<Event> events;
    const auto first_held = std::ranges::upper_bound(order, until, {}, &decltype(order)::value_type::first);
    events.reserve(first_held - order.begin());
    std::vector<Captured> later;
    later.reserve(order.end() - first_held);
    for (const auto& [time, index] : order) {
      Captured& captured = pending_[index];
      if (time > until) {
        later.push_back(std::move(captured));
        continue;
      }
      if (const auto* call = std::get_if<CudaCall>(&captured.event.what); call != nullptr && captured.stack)
        decoder_.add_python_frames(*call, *captured.stack);
      if (code_.observe(captured) && cuda_.observe(captured, events)) complete(captured, events);
    }
    pending_.clear();
    // The room that a burst took, such as the first scan of a host, is given back once it is over.
    if (pending_.capacity() > 1024 && order.size() < pending_.capacity() / 64) pending_.shrink_to_fit();
    released_until_ = std::min(until, Clock::now());
    std::ranges::move(later, std::back_inserter(pending_));
    pace_.note(events, Clock::now());
    return events;
  }

  const Time made_ = Clock::now();  // before the hooks went on
  std::vector<Captured> pending_;
  Decoder decoder_{*this, pending_};
  FileInspector inspector_;  // early, so that its children are forked while there is little to inherit
  CodeTracker code_{inspector_};
  TransferPairing pairing_;
  SpawnedRanks spawned_ranks_;
  PortHolders port_holders_;
  FabricWatch fabric_;
  Features features_;
  KernelPrograms programs_;
  Uprobes uprobes_{programs_};
  Checkpoints checkpoints_{uprobes_};
  PythonFinder python_{programs_, inspector_, uprobes_};
  JitFinder jit_{programs_, inspector_};
  std::optional<MappingFeed> mappings_;
  Fd wakeups_;
  CudaCapture cuda_;
  GpuMemoryWatch gpu_memory_;  // what the agent records goes to the job's user, so only a trace by root names others
  GpuDumpFinder gpu_dumps_{code_, inspector_};
  Header header_;
  std::vector<std::pair<Time, tg_task>> entered_;
  std::map<std::string, std::uint64_t> losses_;
  std::set<Pid> ended_;
  std::set<Pid> unreadable_;  // about to be taken in, and stuck in the kernel with their memory locked
  bool needs_recovery_ = false;
  std::set<Pid> lacks_mappings_;
  Time released_until_;
  Horizon horizon_;
  Pace pace_;
  Time last_upkeep_;
  Time last_recovery_;
};

Collector::Collector(const CaptureOptions& options) : sources_(std::make_unique<Sources>(options)) {}
Collector::~Collector() = default;

const Header& Collector::header() const { return sources_->header_; }
const Features& Collector::features() const { return sources_->features_; }
std::vector<Event> Collector::attach(const std::vector<Pid>& pids) { return sources_->attach(pids); }
void Collector::expect_program(const std::string& path) { sources_->python_.expect(path); }
void Collector::wait(int also, Duration limit) { sources_->wait(also, limit); }
std::vector<Event> Collector::poll() { return sources_->poll(); }
std::vector<Event> Collector::poll_all() { return sources_->poll_all(); }
std::vector<Event> Collector::finish(const std::string& reason) { return sources_->finish(reason); }
std::vector<Pid> Collector::traced() const { return sources_->code_.known(); }
std::vector<LookTarget> Collector::look_targets(const std::vector<Pid>& pids, std::vector<Event>& events) {
  return sources_->look_targets(pids, events);
}
std::uint64_t Collector::nccl_calls(Pid pid) const { return sources_->cuda_.nccl_calls(pid); }
bool Collector::traces_any() const { return sources_->programs_.traces_any(); }
bool Collector::any_dying() const { return sources_->code_.any_dying(); }
void Collector::hold_files_of_looks(const std::vector<Event>& events) {
  for (const Event& event : events) {
    if (std::holds_alternative<Looked>(event.what) || std::holds_alternative<Profiled>(event.what))
      sources_->code_.hold_files_of(event.pid);
  }
}
FileHolds Collector::take_holds() { return sources_->code_.take_holds(); }

}  // namespace tracegpu
