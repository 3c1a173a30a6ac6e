// Waits for a lock on a file, and loops that poll for a file.
#include "incidents/waits/links.h"

namespace tracegpu {
namespace {

void note_if_inherited(Waiter& waiter, const OpenFile& file, Pid holder) {
  const Pid taker = file.locked_by.value_or(holder);
  const Process* process = waiter.timeline->process(taker, waiter.look->time);
  if (taker == holder || (process != nullptr && process->inner_pid == holder)) return;
  waiter.obstacle = Obstacle::leaked_descriptor;
  waiter.remarks = {{.kind = Remark::inherited_lock, .pid = taker}};
}

// Links the waiter to whoever has a lock on the file that it names. False if nobody is known to.
bool link_lock_holder(const WaitGraph& graph, Waiter& waiter, const OpenFile* own) {
  Doing& doing = waiter.doing;
  const Waiter* holder = nullptr;
  const OpenFile* held = nullptr;
  for (const Waiter& other : graph.threads_on(*waiter.timeline)) {
    if (graph.main_of(*other.process) != graph.index_of(other)) continue;
    for (const OpenFile& file : other.look->files) {
      // The process that took the lock comes before one that has only inherited it.
      const bool has_taker = held != nullptr && held->locked_by == holder->process->pid();
      if (file.locked_by && file.name == doing.object && &file != own && !has_taker)
        std::tie(holder, held) = std::pair(&other, &file);
    }
  }
  if (holder != nullptr) {
    doing.holding = Holding::known;
    doing.holders = {graph.index_of(*holder)};
    note_if_inherited(waiter, *held, holder->process->pid());
    if (waiter.obstacle == Obstacle::leaked_descriptor) return true;
    waiter.on.clear();
    wait_on_process(graph, waiter, doing.holders.front());
    if (holder->process != waiter.process || waiter.on.empty()) waiter.next = doing.holders.front();
    waiter.link = Link::probable;
    return true;
  }
  for (const OutsideHolder& outsider : waiter.look->outside) {
    if (!outsider.file.locked_by || outsider.file.name != doing.object) continue;
    doing.holding = Holding::outsider;
    doing.outsider = &outsider;
    waiter.obstacle = Obstacle::outsider;
    note_if_inherited(waiter, outsider.file, outsider.pid);
    return true;
  }
  return false;
}

// A lock that is only the existence of a file has no holder, but whoever made it often keeps it open.
std::optional<Remark> who_has_it_open(const WaitGraph& graph, const Waiter& waiter, const std::string& path) {
  for (const Waiter& other : graph.threads_on(*waiter.timeline)) {
    if (other.is_main() && std::ranges::count(other.look->files, path, &OpenFile::name) > 0)
      return Remark{Remark::file_open, {graph.index_of(other)}};
  }
  for (const OutsideHolder& outsider : waiter.look->outside) {
    if (outsider.file.name == path)
      return Remark{.kind = Remark::file_open, .name = outsider.name, .pid = outsider.pid};
  }
  return waiter.look->outside_searched ? std::optional(Remark{Remark::file_unowned}) : std::nullopt;
}

}  // namespace

void link_file_lock(const WaitGraph& graph, Waiter& waiter) {
  const auto& awaited = waiter.wait().descriptors;
  const OpenFile* file = awaited.empty() ? nullptr : waiter.look->file(awaited.front().number);
  waiter.doing = {Activity::file_lock, file != nullptr ? file->name : ""};
  if (file != nullptr && link_lock_holder(graph, waiter, file)) return;
  waiter.obstacle = Obstacle::outsider;
  waiter.remarks = {{Remark::holder_not_in_job}};
}

void link_polled_files(const WaitGraph& graph, Waiter& waiter) {
  const auto& paths = waiter.thread->paths;
  for (const std::string& path : paths) {
    waiter.doing = {Activity::polls_lock, path};
    if (link_lock_holder(graph, waiter, nullptr)) return;
  }
  const auto is_lock = [](const std::string& path) { return is_known_as(Role::lock_file, path); };
  const auto lock = std::ranges::find_if(paths, is_lock);
  waiter.doing = {Activity::polls_file, lock != paths.end() ? *lock : paths.size() == 1 ? paths.front() : ""};
  waiter.obstacle = Obstacle::polls;
  if (const auto remark = lock != paths.end() ? who_has_it_open(graph, waiter, *lock) : std::nullopt)
    waiter.remarks = {*remark};
}

}  // namespace tracegpu
