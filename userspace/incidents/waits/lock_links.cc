// Waits on a futex: the GIL, mutexes, joins, and Python's locks, queues and futures.
#include <algorithm>

#include "incidents/waits/frames.h"
#include "incidents/waits/links.h"

namespace tracegpu {
namespace {

class LockLinker {
 public:
  LockLinker(const WaitGraph& graph, Waiter& waiter)
      : graph_(graph), waiter_(waiter), wait_(waiter.wait()), self_(graph.index_of(waiter)) {}

  void link() {
    const Stack& stack = *waiter_.stack;
    const Frame* python = innermost_python(stack);
    if (wait_.kind == WaitKind::gil) return link_gil();
    if (wait_.kind == WaitKind::join) return link_join();
    if (wait_.kind == WaitKind::mutex) return link_owned(Activity::mutex);
    if (runs(stack, Role::rwlock) && wait_.owner != Tid{}) return link_owned(Activity::rwlock);
    if (python != nullptr && python->is(Role::awaits_threads)) return link_shutdown();
    if (wait_.kind == WaitKind::futex && (link_initializer() || link_libc_lock())) return;
    if (wait_.kind == WaitKind::futex) return link_futex();
    if (wait_.type == "SemLock" || wait_.type == "process") return link_semaphore();
    if (wait_.type == "import") return link_owned(Activity::import_lock);
    if (wait_.type == "stream") return link_owned(Activity::stream_lock);
    if (is_in(Role::condition)) return link_condition();
    wait_.owner_pointer != Address{} ? link_owned(Activity::python_lock) : link_plain_lock();
  }

 private:
  const Waiter& at(std::size_t i) const { return graph_.waiters[i]; }
  bool is_in(Role role) const { return in_call(*waiter_.stack, role) != nullptr; }
  const Process* parent() const {
    return waiter_.timeline->process(waiter_.process->parent, waiter_.process->key.started);
  }
  void does(Activity activity) { waiter_.doing = {activity, wait_.variable}; }

  template <class Test>
  std::optional<std::size_t> thread_that(const Process& process, Test test) const {
    for (const std::size_t i : graph_.threads_of(process)) {
      if (test(*at(i).thread)) return i;
    }
    return std::nullopt;
  }

  bool is_owner(const ThreadLook& thread) const {
    return wait_.owner_pointer != Address{} ? thread.thread_pointer == wait_.owner_pointer
                                            : thread.inner_tid == wait_.owner;
  }
  bool holds_it(const ThreadLook& thread) const { return std::ranges::count(thread.holds, wait_.object) > 0; }

  void wait_on(std::size_t holder, Link link) {
    waiter_.on = {holder};
    waiter_.next = holder;
    // A wait that will time out is no certain part of a deadlock.
    waiter_.link = wait_.until && wait_.kind != WaitKind::gil ? Link::probable : link;
  }

  void wait_on_holder(std::size_t holder, Link link) {
    waiter_.doing.holding = Holding::known;
    waiter_.doing.holders = {holder};
    wait_on(holder, link);
  }

  void wait_on_anyone(std::vector<std::size_t> threads) {
    std::erase(threads, self_);
    waiter_.on = std::move(threads);
    waiter_.obstacle = Obstacle::unknown;
  }

  void link_gil() {
    does(Activity::gil);
    for (const std::size_t i : graph_.threads_of(*waiter_.process)) {
      const auto& python = at(i).stack->python;
      if (i != self_ && python && python->holds_gil) return wait_on_holder(i, Link::proven);
    }
    wait_on_anyone(graph_.threads_of(*waiter_.process));
  }

  void link_join() {
    const auto joined = thread_that(*waiter_.process, [&](const ThreadLook& thread) { return is_owner(thread); });
    does(Activity::join);
    if (joined && *joined != self_) return wait_on_holder(*joined, Link::proven);
    wait_on_anyone(graph_.actors_of(*waiter_.process));
  }

  void link_shutdown() {
    for (const std::size_t i : graph_.actors_of(*waiter_.process)) {
      if (i != self_ && !at(i).thread->daemon && !at(i).thread->python_name.empty()) waiter_.on.push_back(i);
    }
    does(Activity::awaits_threads);
    waiter_.link = Link::probable;
    waiter_.needs_all = true;
    waiter_.obstacle = Obstacle::unknown;
    if (waiter_.on.size() == 1) waiter_.next = waiter_.on.front();
  }

  bool is_forked() const {
    const Process& process = *waiter_.process;
    return waiter_.look->forked || (process.fork && !process.executed);
  }

  // Names the thread of the parent that has the owner's id, if there was one.
  std::optional<Remark> owner_in_parent() const {
    const auto living = parent() != nullptr
                            ? thread_that(*parent(), [&](const ThreadLook& thread) { return is_owner(thread); })
                            : std::nullopt;
    if (living) return Remark{Remark::held_at_fork, {*living}};
    if (!waiter_.process->fork) return std::nullopt;
    for (const ThreadLeftBehind& left : waiter_.process->fork->left_behind) {
      if (wait_.owner_pointer != Address{} ? left.origin.thread_pointer == wait_.owner_pointer
                                           : left.tid == wait_.owner)
        return Remark{.kind = Remark::held_at_fork, .pid = left.pid, .tid = left.tid};
    }
    return std::nullopt;
  }

  void link_owned(Activity lock) {
    does(lock);
    auto owner = thread_that(*waiter_.process, [&](const ThreadLook& thread) { return is_owner(thread); });
    const auto in_parent = is_forked() ? owner_in_parent() : std::nullopt;
    // A new thread of a forked child gets the stack, and so the pthread_t, of one that the fork left behind.
    if (owner && in_parent && wait_.kind == WaitKind::python_lock && !at(*owner).is_main() &&
        !holds_it(*at(*owner).thread))
      owner.reset();
    if (owner) return wait_on_holder(*owner, Link::proven);
    if (lock == Activity::mutex && is_in_shared_memory()) {
      for (const Waiter& other : graph_.threads_on(*waiter_.timeline)) {
        if (is_owner(*other.thread)) return wait_on_holder(graph_.index_of(other), Link::probable);
      }
    }
    // Only the stack shows that the word is a mutex, and only a whole list of threads that its holder is gone.
    const bool is_mutex = lock != Activity::mutex || runs(*waiter_.stack, Role::mutex) || in_parent;
    if (!is_mutex) return link_futex();
    if (wait_.owner != Tid{}) waiter_.remarks = {{.kind = Remark::names_holder, .tid = wait_.owner}};
    if (!waiter_.look->gap.empty()) return wait_on_anyone({});
    if (in_parent) waiter_.remarks = {*in_parent};
    waiter_.doing.holding = Holding::gone;
    waiter_.obstacle = is_in_shared_memory() ? (has_holder_ended() ? Obstacle::holder_ended : Obstacle::outsider)
                       : is_forked()         ? Obstacle::lost_in_fork
                                             : Obstacle::holder_ended;
  }

  // The holder of a lock in shared memory may be any process of the host, so its end has to be on record.
  bool has_holder_ended() const {
    const Pid holder{number(wait_.owner)};
    const Process* process = waiter_.timeline->process(holder, waiter_.look->time);
    return (process != nullptr && process->exit && process->exit->wait_status) ||
           std::ranges::count(waiter_.look->ended_children, holder, &EndedChild::pid) > 0;
  }

  const Mapping* mapping_of(const Waiter& waiter, Address address) const {
    const Mapping* mapping = waiter.process->memory.mapping_at(address, waiter.look->time);
    return mapping != nullptr && mapping->protection.ends_with('s') ? mapping : nullptr;
  }
  bool is_in_shared_memory() const { return mapping_of(waiter_, wait_.object) != nullptr; }

  // A plain lock has no owner, but a thread that is inside a `with` on it shows in its frames.
  void link_plain_lock() {
    does(Activity::python_lock);
    if (const auto holder = thread_that(*waiter_.process, [&](const ThreadLook& thread) { return holds_it(thread); }))
      return wait_on_holder(*holder, Link::probable);
    wait_on_anyone(graph_.actors_of(*waiter_.process));
    std::vector<std::size_t> rivals;
    bool any_users = false;
    for (const std::size_t i : waiter_.on) {
      const Wait& theirs = at(i).wait();
      any_users = any_users || (!users_frames(*at(i).stack).empty() && theirs.object != wait_.object);
      if (theirs.kind == WaitKind::python_lock && theirs.object != wait_.object &&
          in_call(*at(i).stack, Role::threading) == nullptr)
        rivals.push_back(i);
    }
    if (rivals.size() == 1) waiter_.next = rivals.front();
    waiter_.remarks = {{Remark::records_no_holder}};
    if (!is_forked() || any_users || !parent_has_threads()) return;
    waiter_.obstacle = Obstacle::lost_in_fork;
    const auto holder = parent() != nullptr
                            ? thread_that(*parent(), [&](const ThreadLook& thread) { return holds_it(thread); })
                            : std::nullopt;
    if (holder) waiter_.remarks = {{Remark::held_in_parent, {*holder}}};
  }

  bool parent_has_threads() const {
    if (waiter_.process->fork) return waiter_.process->fork->parent_threads > 1;
    return parent() != nullptr && graph_.actors_of(*parent()).size() > 1;
  }

  void link_condition() {
    does(is_in(Role::future)         ? Activity::future
         : is_in(Role::loader)       ? Activity::loader
         : is_in(Role::queue_put)    ? Activity::queue_put
         : is_in(Role::queue_join)   ? Activity::queue_join
         : is_in(Role::queue)        ? Activity::queue_get
         : is_in(Role::process_pool) ? Activity::pool_result
                                     : Activity::event);
    wait_on_anyone(graph_.actors_of(*waiter_.process));
    if (waiter_.doing.activity == Activity::loader) link_loader();
    if (waiter_.doing.activity == Activity::future) link_future();
  }

  // With pin_memory, a DataLoader's batches pass through a thread on their way from the workers.
  void link_loader() {
    std::vector<std::size_t> relays = waiter_.on;
    std::erase_if(relays, [&](std::size_t i) { return in_call(*at(i).stack, Role::loader_relay) == nullptr; });
    if (relays.empty()) return;
    waiter_.on = std::move(relays);
    waiter_.link = Link::probable;
  }

  void link_future() {
    const auto is_free = [&](std::size_t i) {
      return runs(*at(i).stack, Role::pool_thread) && in_call(*at(i).stack, Role::future) == nullptr;
    };
    if (const auto runner = thread_that(*waiter_.process, [&](const ThreadLook& thread) { return holds_it(thread); })) {
      waiter_.obstacle = Obstacle::none;
      wait_on_holder(*runner, Link::proven);
    } else if (runs(*waiter_.stack, Role::event_loop) && waiter_.on.empty()) {
      // A coroutine that blocks on a future stops the loop in which that future's coroutine would run.
      waiter_.doing.twist = Twist::blocks_loop;
      waiter_.next = self_;
      waiter_.link = Link::probable;
    } else if (!waiter_.thread->holds.empty() && runs(*waiter_.stack, Role::pool_thread) &&
               std::ranges::none_of(waiter_.on, is_free)) {
      waiter_.doing.twist = Twist::starves_pool;
      waiter_.next = self_;
    }
  }

  // Between processes, one semaphore is one place in one file, wherever each has mapped it.
  void link_semaphore() {
    const Mapping* own = mapping_of(waiter_, wait_.object);
    const auto is_same = [&](const Waiter& other, Address address) {
      const Mapping* theirs = mapping_of(other, address);
      return own != nullptr && theirs != nullptr ? own->inode == theirs->inode : address == wait_.object;
    };
    does(Activity::process_lock);
    std::vector<std::size_t> sharers;
    for (const Waiter& other : graph_.threads_on(*waiter_.timeline)) {
      if (std::ranges::any_of(other.thread->holds, [&](Address held) { return is_same(other, held); }))
        return wait_on_holder(graph_.index_of(other), Link::probable);
      const Process& process = *other.process;
      const bool related = &process == waiter_.process || process.pid() == waiter_.process->parent ||
                           process.parent == waiter_.process->pid() || process.parent == waiter_.process->parent;
      if (related && innermost_python(*other.stack) != nullptr) sharers.push_back(graph_.index_of(other));
    }
    wait_on_anyone(std::move(sharers));
    if (wait_.type != "process") return does(Activity::process_semaphore);
    waiter_.obstacle = Obstacle::unheld_lock;
    waiter_.remarks = {{Remark::stays_locked}};
  }

  // The guard of a static variable has no owner. Whoever is initializing it is inside the same function, past the
  // guard.
  bool link_initializer() {
    const auto is_guard = [](const Frame& frame) { return frame.is(Role::static_guard) || frame.is(Role::once); };
    const auto& frames = waiter_.stack->frames;
    const auto guard = std::ranges::find_if(frames, is_guard);
    const auto caller = std::find_if_not(guard, frames.end(), is_runtime);
    if (caller == frames.end() || caller->function.empty()) return false;
    does(guard->is(Role::static_guard) ? Activity::static_variable : Activity::once);
    for (const std::size_t i : graph_.threads_of(*waiter_.process)) {
      const auto& theirs = at(i).stack->frames;
      const auto from = i == self_ ? std::next(caller) : theirs.begin();
      const auto same = std::find_if(from, theirs.end(), [&](const Frame& frame) {
        return frame.function == caller->function && frame.module == caller->module;
      });
      if (same == theirs.end() || same == theirs.begin() || (i != self_ && at(i).wait().object == wait_.object))
        continue;
      const auto inner = std::find_if_not(std::make_reverse_iterator(same), theirs.rend(), is_runtime);
      waiter_.doing.frame = inner != theirs.rend() && !inner->function.empty() ? &*inner : &*same;
      wait_on_holder(i, Link::probable);
      return true;
    }

    wait_on_anyone(graph_.threads_of(*waiter_.process));
    if (is_forked() && parent_has_threads()) waiter_.obstacle = Obstacle::lost_in_fork;
    return true;
  }

  // The C library's own locks, such as malloc's, have no owner either.
  bool link_libc_lock() {
    const auto& frames = waiter_.stack->frames;
    if (!runs(*waiter_.stack, Role::libc_lock)) return false;
    does(Activity::libc_lock);
    const auto handler = std::ranges::find_if(frames, &Frame::signal_frame);
    if (handler != frames.end() && std::next(handler) != frames.end() &&
        std::next(handler)->module == frames.front().module) {
      const auto interrupted = std::find_if_not(std::next(handler), frames.end(), is_runtime);
      waiter_.doing.twist = Twist::in_signal_handler;
      waiter_.doing.frame = &*std::prev(interrupted);
      wait_on(self_, graph_.threads_of(*waiter_.process).size() == 1 ? Link::probable : Link::guessed);
      return true;
    }
    wait_on_anyone(graph_.threads_of(*waiter_.process));
    if (is_forked() && waiter_.on.empty() && parent_has_threads()) waiter_.obstacle = Obstacle::lost_in_fork;
    return true;
  }

  // A thread that keeps the GIL while it waits shuts out whoever needs the GIL to end that wait.
  void note_gil_kept() {
    if (!waiter_.stack->python || !waiter_.stack->python->holds_gil) return;
    std::vector<std::size_t> shut_out = waiter_.on;
    std::erase_if(shut_out, [&](std::size_t i) { return at(i).wait().kind != WaitKind::gil; });
    if (shut_out.empty()) return;
    // A thread that was in native code when it asked for the GIL is the likelier partner of a native wait.
    waiter_.next = *std::ranges::max_element(shut_out, {},
                                             [&](std::size_t i) { return !own_native_frames(*at(i).stack).empty(); });
    waiter_.doing.twist = Twist::keeps_gil;
  }

  // A library wakes its waiters from its own threads, so those with frames in the same file come into question.
  void link_futex() {
    const auto own = own_native_frames(*waiter_.stack);
    const std::string library = own.empty() ? std::string() : own.front()->module;
    const auto users_of_library = [&](const Process& process) {
      std::vector<std::size_t> threads = graph_.threads_of(process);
      std::erase_if(threads, [&](std::size_t i) {
        return i == self_ || std::ranges::count(at(i).stack->frames, library, &Frame::module) == 0;
      });
      return threads;
    };
    if (library.empty() && innermost_python(*waiter_.stack) != nullptr) {
      does(Activity::thread);
      return wait_on_anyone(graph_.actors_of(*waiter_.process));
    }
    does(runs(*waiter_.stack, Role::rwlock)               ? Activity::readers
         : runs(*waiter_.stack, Role::semaphore)          ? Activity::semaphore
         : runs(*waiter_.stack, Role::condition_variable) ? Activity::condition
                                                          : Activity::thread);
    wait_on_anyone(graph_.threads_of(*waiter_.process));
    note_gil_kept();
    if (!is_forked() || !waiter_.is_main() || library.empty() || parent() == nullptr || is_in_shared_memory() ||
        !users_of_library(*waiter_.process).empty())
      return;
    std::vector<std::size_t> pool = users_of_library(*parent());
    std::erase_if(pool, [&](std::size_t i) { return at(i).is_main(); });
    if (pool.empty()) return;
    waiter_.unlink(Obstacle::lost_in_fork);
    waiter_.doing = {Activity::library_threads, library};
    waiter_.remarks = {{Remark::pool_in_parent, std::move(pool)}};
  }

  const WaitGraph& graph_;
  Waiter& waiter_;
  const Wait& wait_;
  const std::size_t self_;
};

}  // namespace

void link_lock(const WaitGraph& graph, Waiter& waiter) { LockLinker(graph, waiter).link(); }

}  // namespace tracegpu
