#include "phrases/waits.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

struct Verb {
  std::string_view singular;
  std::string_view plural;
};
constexpr Verb waits{"waits", "wait"}, is{"is", "are"}, polls{"polls", "poll"};

struct Phrase {
  Verb verb;
  std::string rest;
};

class Phraser {
 public:
  Phraser(const WaitGraph& graph, const Waiter& waiter, const Doing& doing)
      : graph_(graph), waiter_(waiter), doing_(doing) {}

  std::string words(std::size_t subjects) const {
    const auto [verb, rest] = phrase();
    return fmt::format("{}{}{}{}{}", subjects > 1 ? verb.plural : verb.singular, rest.empty() ? "" : " ", rest, twist(),
                       among_others());
  }

  std::string sentence(const Remark& remark) const {
    const std::string who =
        remark.who.empty() ? process_name(remark.name, remark.pid) : name_of(graph_, remark.who.front());
    const auto where = [&] { return whereabouts_of(graph_.waiters[remark.who.front()]); };
    switch (remark.kind) {
      case Remark::fifo_unopened:
        return "That is a FIFO, and nobody has opened its other end.";
      case Remark::held_at_fork:
        return remark.who.empty()
                   ? fmt::format("At the fork it was held by thread {} of process {}.", remark.tid, remark.pid)
                   : fmt::format("At the fork it was held by {}, which is now {}.", who, where());
      case Remark::held_in_parent:
        return fmt::format("In its parent, that lock is held by {}, {}.", who, where());
      case Remark::names_holder:
        return fmt::format("The lock names thread {} as its holder.", remark.tid);
      case Remark::records_no_holder:
        return "A plain Lock does not record its holder, and no thread is inside a `with` on it.";
      case Remark::stays_locked:
        return "Such a lock stays locked when its holder dies, and no living thread is seen to hold it.";
      case Remark::pool_in_parent:
        return fmt::format("It has no other thread in {}, and its parent has {} there.", doing_.object,
                           remark.who.size());
      case Remark::inherited_end:
        return doing_.outsider != nullptr
                   ? fmt::format("Its child {} has ended, but {} inherited a copy of that end.", who, processes())
                   : fmt::format("The process that it was meant for has ended or closed it, but {} inherited a copy.",
                                 processes());
      case Remark::inherited_lock:
        return fmt::format("The lock was taken by {}, and {} inherited the descriptor that holds it.",
                           remark.pid != Pid{} ? fmt::format("process {}", remark.pid) : "a process that has ended",
                           processes());
      case Remark::holder_not_in_job:
        return "No process of the job holds it. Its holder may be another user's, or on another host.";
      case Remark::file_unowned:
        return "No process of this user on this host has that lock file open or locked, so it may be stale.";
      case Remark::file_open:
        return fmt::format("That lock file is open in {}.", who);
      case Remark::silent_peer:
        return fmt::format("It has received nothing from there for {}.",
                           format_duration(waiter_.look->time - socket().last_received.value_or(waiter_.look->time)));
      case Remark::unsent:
        return fmt::format("The peer has not yet acknowledged {}.", format_size(socket().unsent));
      case Remark::not_accepted:
        return fmt::format("The listener there belongs to {}, which has not accepted the connection.",
                           process_at(remark.who.front()));
      case Remark::breakpoint:
        return "Look for a breakpoint() that was left in.";
      case Remark::calls_differ:
        return fmt::format("The calls differ in their {}.", remark.name);
      case Remark::has_not_called:
        return who + " has not made that call.";
      case Remark::own_work:
        return "Every other rank has called each collective that this one has, so what does not end is this rank's own "
               "work.";
    }
    return {};
  }

 private:
  SocketState socket() const { return doing_.file->socket.value_or(SocketState{}); }
  bool is_held() const { return doing_.holding == Holding::known; }

  std::string named(std::string_view known, std::string_view unknown) const {
    return doing_.object.empty() ? std::string(unknown) : fmt::format("{} `{}`", known, doing_.object);
  }

  std::string thread() const {
    const std::size_t holder = doing_.holders.front();
    return holder == graph_.index_of(waiter_) ? "this same thread" : name_beside(graph_, holder, waiter_);
  }

  std::string process_at(std::size_t i) const {
    return graph_.waiters[i].process == waiter_.process ? "its own process" : name_of(graph_, i);
  }

  std::string processes() const {
    if (doing_.outsider != nullptr) return process_name(doing_.outsider->name, doing_.outsider->pid);
    std::vector<std::string> names(doing_.holders.size());
    std::ranges::transform(doing_.holders, names.begin(), [&](std::size_t i) { return process_at(i); });
    return listed(names, 3);
  }

  Phrase lock(const std::string& what) const {
    return {waits, "for " + what +
                       (is_held()                         ? fmt::format(", which {} holds", thread())
                        : doing_.holding == Holding::gone ? ", whose holder is not a living thread of its process"
                                                          : "")};
  }

  Phrase initialization(std::string_view what) const {
    return {waits, is_held()
                       ? fmt::format("for {}, which {} is setting up in {}", what, thread(), describe(*doing_.frame))
                       : fmt::format("for {} that no thread of its process is setting up", what)};
  }

  // "is held by rank 1", "is held by cat (pid 7), outside the job".
  std::string who_holds() const {
    return "is held by " + processes() + (doing_.outsider != nullptr ? ", outside the job" : "");
  }

  std::string locked_file() const {
    return fmt::format("for the lock on {}{}", doing_.object.empty() ? "a file" : doing_.object,
                       doing_.holding == Holding::unknown ? "" : ", which " + who_holds());
  }

  std::string channel() const {
    const OpenFile& file = *doing_.file;
    const std::string kind = file.kind != OpenKind::pipe  ? "a Unix socket"
                             : file.name.starts_with('/') ? "the FIFO " + file.name
                                                          : "a pipe";
    const std::string call = doing_.to_write    ? fmt::format("to write to {} that is full", kind)
                             : file.number == 0 ? "to read standard input, " + kind
                                                : "to read from " + kind;
    return call + ", whose other end " +
           (doing_.holding == Holding::own_only         ? "is held only by its own process"
            : doing_.holding == Holding::own_unchecked  ? "is held by its own process"
            : doing_.holding == Holding::outside_unseen ? "is outside the job"
                                                        : who_holds());
  }

  std::string behind() const {
    if (!waiter_.queued) return {};
    const auto& [operation, number, differing] = *waiter_.queued;
    if (differing == nullptr) return fmt::format(", behind {} #{}", operation, number);
    return number == 0 ? ", after " + describe(*differing)
                       : fmt::format(", behind call #{}, {}", number, describe(*differing));
  }

  Phrase phrase() const {
    const std::string& object = doing_.object;
    const ThreadLook& look = *waiter_.thread;
    switch (doing_.activity) {
      // clang-format off
      case Activity::runs: return {is, "running"};
      case Activity::stays: return {{"stays", "stay"}, fmt::format("in {}, running with no input or output", short_name(*doing_.frame))};
      case Activity::spins: return {{"spins", "spin"}, "in a loop in which nothing changes"};
      case Activity::polls: return {polls, "in a loop in which nothing changes"};
      case Activity::retries: return {{"keeps", "keep"}, "retrying after " + describe(look.exception.value_or(HandledException{}))};
      case Activity::sleeps: return {{"sleeps", "sleep"}, time_left()};
      case Activity::signal: return {waits, "for a signal"};
      case Activity::system_call: return {waits, "in " + object};
      case Activity::page: return {waits, "for a page of memory"};
      case Activity::path: return {waits, (look.snapshot.syscall && look.snapshot.syscall->name.starts_with("open") ? "to open " : "to reach ") + object};
      case Activity::stopped: return {is, "stopped"};
      case Activity::frozen: return {is, "frozen with its cgroup"};
      case Activity::child: return {waits, doing_.holders.size() == 1 ? "for its child " + process_name(*graph_.waiters[doing_.holders[0]].process) : "for a child to end"};
      case Activity::watches_children: return {{"watches", "watch"}, "its children"};
      case Activity::pool_result: return {waits, "for a result from its pool of workers"};
      case Activity::loader: return {waits, "for a batch from its DataLoader"};
      case Activity::loader_workers: return {waits, "for a batch from the workers of its DataLoader"};
      case Activity::workers: return {waits, object.empty() ? "for its workers" : fmt::format("in {} for its workers", object)};
      case Activity::gil: return lock("the GIL");
      case Activity::mutex: return lock("a mutex");
      case Activity::rwlock: return lock("a read-write lock");
      case Activity::readers: return {waits, "for a read-write lock that readers hold"};
      case Activity::import_lock: return lock(named("the lock on the import of", "the lock on an import"));
      case Activity::stream_lock: return lock("the lock of a buffered file, such as stdout");
      case Activity::python_lock: return lock(named("the lock", "a lock"));
      case Activity::process_lock: return lock(named(is_held() ? "the lock" : "the multiprocessing lock", "a lock between processes"));
      case Activity::process_semaphore: return lock(named("the semaphore of", "a semaphore between processes"));
      case Activity::libc_lock: return lock("a lock inside the C library");
      case Activity::static_variable: return initialization("a static variable");
      case Activity::once: return initialization("a one-time initialization");
      case Activity::join: return {waits, fmt::format("for {} to end", is_held() ? thread() : "a thread")};
      case Activity::awaits_threads: return {waits, "for its non-daemon threads to end, so that it can exit"};
      case Activity::future: return {waits, "for " + named("the future", "a future") + (is_held() ? ", which " + thread() + " is working on" : "")};
      case Activity::queue_put: return {waits, "for room in " + named("the queue", "a queue")};
      case Activity::queue_join: return {waits, "for all the tasks of " + named("the queue", "a queue")};
      case Activity::queue_get: return {waits, "for an item from " + named("the queue", "a queue")};
      case Activity::event: return {waits, "to be woken by " + named("another thread through", "another thread")};
      case Activity::semaphore: return {waits, "for a semaphore"};
      case Activity::condition: return {waits, "for a condition variable"};
      case Activity::thread: return {waits, "for another thread"};
      case Activity::library_threads: return {waits, "for the other threads of " + object};
      case Activity::connection: return {waits, "for a connection to " + socket().local};
      case Activity::channel: return {waits, channel()};
      case Activity::tcp: return {waits, tcp()};
      case Activity::process: return {waits, fmt::format("for process {} to end", doing_.file->process)};
      case Activity::terminal: return {waits, doing_.to_write ? "to write to its terminal" : "for input from its terminal"};
      case Activity::file: return {waits, (doing_.to_write ? "to write to " : "to read ") + doing_.file->name};
      case Activity::debugger: return {waits, "at a prompt of the debugger pdb"};
      case Activity::event_loop: return {waits, "in its event loop, in which no task is ready and none waits for a socket"};
      case Activity::descriptors: return {waits, "for activity on " + count_of(look.wait.descriptors.size(), "descriptor")};
      case Activity::file_lock: return {waits, locked_file()};
      case Activity::polls_lock: return {polls, locked_file()};
      case Activity::polls_file: return {polls, polled_file()};
      case Activity::collective: return {waits, "in " + (waiter_.collective ? collective_of(waiter_) : object) + behind()};
      case Activity::gpu: return {waits, "for the GPU in " + (object.empty() ? "a call of the driver" : object) + behind()};
        // clang-format on
    }
    return {};
  }

  std::string time_left() const {
    const Duration left = waiter_.wait().until.value_or(waiter_.look->time) - waiter_.look->time;
    return left > std::chrono::seconds(1) ? fmt::format("for {} more", format_duration(left)) : "";
  }

  std::string tcp() const {
    return fmt::format("{} {}{}",
                       socket().connecting ? "to connect to"
                       : doing_.to_write   ? "to send to"
                                           : "for data from",
                       socket().peer, is_held() ? ", which is " + processes() : "");
  }

  std::string polled_file() const {
    const auto& paths = waiter_.thread->paths;
    return !doing_.object.empty() ? "the file " + doing_.object
           : paths.size() > 1     ? "for a file, with " + listed(paths, 3) + " in its variables"
                                  : "for a file";
  }

  std::string twist() const {
    switch (doing_.twist) {
      case Twist::blocks_loop:
        return ", and so blocks the event loop that alone could complete it";
      case Twist::starves_pool:
        return ", which no thread has begun, because every thread of the pool waits for a future itself";
      case Twist::keeps_gil:
        return " without releasing the GIL";
      case Twist::in_signal_handler:
        return ", in a signal handler that has interrupted " + describe(*doing_.frame);
      default:
        return {};
    }
  }

  std::string among_others() const {
    const std::size_t count = waiter_.wait().descriptors.size();
    const bool names_one = doing_.file != nullptr && doing_.activity != Activity::loader_workers;
    return names_one && count > 1 ? fmt::format(" (one of {} descriptors that it watches)", count) : "";
  }

  const WaitGraph& graph_;
  const Waiter& waiter_;
  const Doing& doing_;
};

}  // namespace

std::string doing_of(const WaitGraph& graph, const Waiter& waiter, std::size_t subjects) {
  return Phraser(graph, waiter, waiter.doing).words(subjects);
}

std::string who_does_what(const WaitGraph& graph, const std::vector<std::size_t>& alike) {
  return names_of(graph, alike) + " " + doing_of(graph, graph.waiters[alike.front()], alike.size());
}

std::string remarks_on(const WaitGraph& graph, const Waiter& waiter) {
  std::string text;
  if (waiter.beneath) text = fmt::format(" There it {}.", Phraser(graph, waiter, *waiter.beneath).words(1));
  for (const Remark& remark : waiter.remarks) text += " " + Phraser(graph, waiter, waiter.doing).sentence(remark);
  return text;
}

std::string collective_of(const Waiter& waiter) {
  if (!waiter.collective) return {};
  const auto& [name, of_gradients] = *waiter.collective;
  return name.empty() ? "a collective" : of_gradients ? fmt::format("the {} of gradients", name) : name;
}

}  // namespace tracegpu
