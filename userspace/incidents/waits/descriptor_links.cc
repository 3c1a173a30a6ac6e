// Waits on pipes, sockets and locked files.
#include <algorithm>
#include <set>

#include "base/text.h"
#include "incidents/waits/frames.h"
#include "incidents/waits/links.h"

namespace tracegpu {
namespace {

std::string port_of(const std::string& address) { return address.substr(address.rfind(':') + 1); }

auto address_key(const Waiter& beside, const std::string& local, const std::string& peer) {
  const bool stays_on_host = peer.empty() || starts_with_any(local, {"127.", "[::1]"});
  return std::tuple(stays_on_host ? beside.timeline : nullptr, local, peer);
}

// Works out one descriptor of a wait. A thread that polls several is linked to the holders of them all.
class DescriptorLinker {
 public:
  DescriptorLinker(const WaitGraph& graph, const Holders& holders, Waiter& waiter, const OpenFile& file, bool to_write)
      : doing{.file = &file, .to_write = to_write},
        graph_(graph),
        holders_(holders),
        waiter_(waiter),
        file_(file),
        to_write_(to_write) {}

  Doing doing;
  Obstacle obstacle = Obstacle::none;
  std::vector<Remark> remarks;
  std::optional<std::size_t> next;
  bool reaches_others = false;

  void link() {
    if (file_.socket && file_.socket->listening) {
      doing.activity = Activity::connection;
      obstacle = Obstacle::idle;
    } else if (file_.kind == OpenKind::pipe || file_.kind == OpenKind::unix_socket) {
      link_local();
    } else if (file_.kind == OpenKind::tcp && file_.socket) {
      link_tcp(*file_.socket);
    } else if (file_.kind == OpenKind::process) {
      link_pidfd();
    } else if (file_.kind == OpenKind::terminal) {
      // A prompt is in the way only of a rank that has others.
      const Program& program = waiter_.process->program;
      const bool has_peers = program.rank && program.placing.world_size != 1 && !plays(*waiter_.process, Role::shell);
      doing.activity = Activity::terminal;
      obstacle = to_write_ || has_peers ? Obstacle::outsider : Obstacle::idle;
    } else {
      doing.activity = Activity::file;
      // An eventfd is another thread's to write. What a device or an unknown socket will bring, nobody can say.
      const bool internal = file_.name.find("eventfd") != std::string::npos;
      if (internal) wait_on_process(graph_, waiter_, graph_.index_of(waiter_));
      obstacle = file_.kind == OpenKind::file ? Obstacle::kernel : internal ? Obstacle::none : Obstacle::idle;
    }
  }

 private:
  const Process& process_of(std::size_t i) const { return *graph_.waiters[i].process; }

  bool is_other_end(const OpenFile& other) const {
    if (file_.kind != OpenKind::pipe)
      return file_.socket && other.inode == file_.socket->peer_inode && other.kind != OpenKind::pipe;
    return other.kind == OpenKind::pipe && other.name == file_.name && (to_write_ ? other.readable : other.writable);
  }

  void link_local() {
    const bool is_pipe = file_.kind == OpenKind::pipe;
    doing.activity = Activity::channel;
    std::set<std::size_t> others;
    bool itself = false;
    const std::uint64_t inode = is_pipe || !file_.socket ? file_.inode : file_.socket->peer_inode;
    for (auto [each, end] = holders_.by_inode.equal_range({waiter_.timeline, inode}); each != end; ++each) {
      if (!is_other_end(*each->second.file)) continue;
      wait_on_process(graph_, waiter_, each->second.main);
      if (&process_of(each->second.main) == waiter_.process) {
        itself = true;
      } else {
        others.insert(each->second.main);
      }
    }
    const auto outsider =
        std::ranges::find_if(waiter_.look->outside, [&](const OutsideHolder& each) { return is_other_end(each.file); });
    if (!others.empty()) {
      link_to(others);
    } else if (outsider != waiter_.look->outside.end()) {
      link_to(*outsider);
    } else if (itself) {
      doing.holding = waiter_.look->outside_searched ? Holding::own_only : Holding::own_unchecked;
      const bool is_sure = waiter_.look->outside_searched && waiter_.wait().descriptors.size() == 1;
      obstacle = is_sure ? Obstacle::own_descriptor : Obstacle::none;
    } else {
      doing.holding = Holding::outside_unseen;
      obstacle = is_input() ? Obstacle::idle : Obstacle::outsider;
    }
  }

  // A process that reads its standard input is waiting for work.
  bool is_input() const { return !to_write_ && file_.number == 0; }

  void link_to(const std::set<std::size_t>& others) {
    reaches_others = true;
    doing.holding = Holding::known;
    doing.holders.assign(others.begin(), others.end());
    const auto parent =
        std::ranges::find_if(others, [&](std::size_t i) { return process_of(i).pid() == waiter_.process->parent; });
    if (parent != others.end() || others.size() == 1) next = parent != others.end() ? *parent : *others.begin();
    // The reader waits for the end of the stream, which does not come while any copy of the other end is open.
    const auto is_heir = [&](std::size_t i) {
      const Process& holder = process_of(i);
      const Process* maker = waiter_.timeline->process(holder.parent, holder.key.started);
      const bool orphan = maker != nullptr && maker->exit && maker->exit->time < waiter_.look->time;
      const bool sibling = graph_.waiters[i].look->forked && holder.parent == waiter_.process->parent &&
                           !waiter_.look->forked && holder.program.path != waiter_.process->program.path;
      return orphan || (sibling && innermost_python(*graph_.waiters[i].stack) != nullptr);
    };
    if (to_write_ || !std::ranges::all_of(others, is_heir)) return;
    obstacle = Obstacle::leaked_descriptor;
    remarks = {{Remark::inherited_end}};
  }

  void link_to(const OutsideHolder& outsider) {
    doing.holding = Holding::outsider;
    doing.outsider = &outsider;
    obstacle = is_input() ? Obstacle::idle : Obstacle::outsider;
    if (to_write_ || is_input() || file_.name.starts_with('/') ||
        outsider.started + std::chrono::milliseconds(20) < waiter_.process->key.started ||
        waiter_.look->ended_children.empty())
      return;
    const EndedChild& child = waiter_.look->ended_children.front();
    obstacle = Obstacle::leaked_descriptor;
    remarks = {{.kind = Remark::inherited_end, .name = child.name, .pid = child.pid}};
  }

  // An address on the loopback interface means another socket on every host.
  const Holder* listener_at(const std::string& address, bool on_this_host) const {
    for (const std::string& local : {address, "0.0.0.0:" + port_of(address), "[::]:" + port_of(address)}) {
      const auto found = holders_.by_address.find(address_key(waiter_, local, ""));
      if (found != holders_.by_address.end() && found->second.file->socket->listening &&
          (on_this_host || local == address))
        return &found->second;
    }
    return nullptr;
  }

  void link_tcp(const SocketState& socket) {
    doing.activity = Activity::tcp;
    if (const auto [first, end] = holders_.by_address.equal_range(address_key(waiter_, socket.peer, socket.local));
        first != end) {
      const Holder& holder = first->second;
      doing.holding = Holding::known;
      doing.holders = {holder.main};
      wait_on_process(graph_, waiter_, holder.main);
      reaches_others = true;
      if (&process_of(holder.main) != waiter_.process) next = holder.main;
    }
    // A server that waits for its client's next request is idle.
    const bool serves = listener_at(socket.local, true) != nullptr;
    obstacle = serves && !to_write_ ? Obstacle::idle : Obstacle::peer;
    if (socket.last_received && !to_write_) remarks.push_back({Remark::silent_peer});
    if (to_write_ && socket.unsent > 0 && !socket.connecting) remarks.push_back({Remark::unsent});
    const bool same_host =
        socket.peer.substr(0, socket.peer.rfind(':')) == socket.local.substr(0, socket.local.rfind(':'));
    const Holder* listener = reaches_others ? nullptr : listener_at(socket.peer, same_host);
    if (listener == nullptr || listener->file->socket->unread == 0) return;
    remarks.push_back({Remark::not_accepted, {listener->main}});
    if (&process_of(listener->main) != waiter_.process) wait_on_process(graph_, waiter_, listener->main);
  }

  void link_pidfd() {
    doing.activity = Activity::process;
    const Process* process = waiter_.timeline->process(file_.process, waiter_.look->time);
    next = process != nullptr ? graph_.main_of(*process) : std::nullopt;
    reaches_others = next.has_value();
    if (next) waiter_.on.push_back(*next);
    obstacle = next ? Obstacle::none : Obstacle::outsider;
  }

  const WaitGraph& graph_;
  const Holders& holders_;
  Waiter& waiter_;
  const OpenFile& file_;
  const bool to_write_;
};

}  // namespace

void wait_on_process(const WaitGraph& graph, Waiter& waiter, std::size_t main) {
  for (const std::size_t i : graph.actors_of(*graph.waiters[main].process)) {
    if (&graph.waiters[i] != &waiter && std::ranges::count(waiter.on, i) == 0) waiter.on.push_back(i);
  }
}

Holders holders_in(const WaitGraph& graph) {
  Holders holders;
  for (std::size_t i = 0; i < graph.waiters.size(); i++) {
    const Waiter& waiter = graph.waiters[i];
    if (graph.main_of(*waiter.process) != i) continue;
    for (const OpenFile& file : waiter.look->files) {
      if (file.kind == OpenKind::tcp && file.socket)
        holders.by_address.insert({address_key(waiter, file.socket->local, file.socket->peer), {i, &file}});
      if (file.kind == OpenKind::pipe || file.kind == OpenKind::unix_socket)
        holders.by_inode.insert({{waiter.timeline, file.inode}, {i, &file}});
    }
  }
  return holders;
}

void link_descriptors(const WaitGraph& graph, const Holders& holders, Waiter& waiter) {
  // Of several descriptors, the one that says most stands for the wait.
  std::pair<Obstacle, bool> best;
  std::set<std::optional<std::size_t>> expected;
  bool any_idle = false;
  waiter.doing = {Activity::descriptors};
  for (const AwaitedDescriptor& awaited : waiter.wait().descriptors) {
    const OpenFile* file = waiter.look->file(awaited.number);
    if (file == nullptr) continue;
    DescriptorLinker linker(graph, holders, waiter, *file, awaited.to_write);
    linker.link();
    any_idle = any_idle || (file->socket && file->socket->listening);
    if (linker.reaches_others) expected.insert(linker.next);
    if (waiter.doing.file != nullptr && std::pair(linker.obstacle, linker.reaches_others) <= best) continue;
    best = {linker.obstacle, linker.reaches_others};
    waiter.doing = std::move(linker.doing);
    waiter.remarks = std::move(linker.remarks);
  }
  waiter.obstacle = any_idle ? Obstacle::idle : best.first;
  if (!expected.empty()) waiter.link = Link::probable;
  if (expected.size() == 1 && !any_idle) waiter.next = *expected.begin();
  if (waiter.obstacle == Obstacle::none && expected.empty()) waiter.obstacle = Obstacle::unknown;
  // An event loop always watches a socket of its own, through which other threads wake it.
  const bool only_itself = waiter.obstacle == Obstacle::unknown || waiter.obstacle == Obstacle::own_descriptor;
  if (in_call(*waiter.stack, Role::debugger) != nullptr) {
    waiter.doing = {Activity::debugger};
    waiter.remarks = {{Remark::breakpoint}};
    waiter.obstacle = Obstacle::outsider;
  } else if (only_itself && in_call(*waiter.stack, Role::event_loop) != nullptr) {
    waiter.doing = {Activity::event_loop};
    // The timer of a task that was not found may be all the progress that there is.
    waiter.obstacle = waiter.motion == Motion::polls ? Obstacle::idle : Obstacle::unknown;
  } else if (!expected.empty() && in_call(*waiter.stack, Role::loader_wait) != nullptr) {
    waiter.doing.activity = Activity::loader_workers;
  }
}

}  // namespace tracegpu
