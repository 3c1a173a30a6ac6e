// Waits for the tasks of a framework such as Ray, which hands them to worker processes of its own.
#include <algorithm>

#include "incidents/waits/frames.h"
#include "incidents/waits/links.h"

namespace tracegpu {
namespace {

bool reaches_another_host(const OpenFile& file) {
  const auto host_of = [](std::string_view address) { return address.substr(0, address.rfind(':')); };
  return file.kind == OpenKind::tcp && file.socket && !file.socket->listening &&
         host_of(file.socket->peer) != host_of(file.socket->local);
}

}  // namespace

void link_workers(const WaitGraph& graph, Waiter& waiter) {
  const Frame* call = in_call(*waiter.stack, Role::waits_for_workers);
  if (call == nullptr || waiter.doing.activity == Activity::runs) return;
  waiter.doing = {Activity::workers, std::string(call->known_roles().name)};
  waiter.remarks.clear();
  waiter.link = Link::probable;
  // The workers may be outside what was looked at, and then nothing can be said.
  waiter.unlink(Obstacle::idle);
  bool any_worker = false;
  for (const Waiter& worker : graph.threads_on(*waiter.timeline)) {
    if (worker.process == waiter.process || !worker.is_main() || !runs(*worker.stack, Role::worker_loop)) continue;
    any_worker = true;
    for (const std::size_t i : graph.actors_of(*worker.process)) {
      const Waiter& thread = graph.waiters[i];
      const Frame* innermost = innermost_python(*thread.stack);
      const bool has_task = thread.is_main() ? innermost != nullptr && !innermost->is(Role::worker_loop)
                                             : !users_frames(*thread.stack).empty() || !thread.thread->tasks.empty();
      if (has_task || thread.thread->snapshot.state == "running") waiter.on.push_back(i);
    }
  }
  if (!any_worker || std::ranges::any_of(waiter.look->files, reaches_another_host))
    return waiter.unlink(Obstacle::idle);
  waiter.obstacle = waiter.on.empty() ? Obstacle::idle_workers : Obstacle::none;
  if (waiter.on.size() == 1) waiter.next = waiter.on.front();
}

}  // namespace tracegpu
