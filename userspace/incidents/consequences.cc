#include "incidents/consequences.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "incidents/endings/complaint.h"
#include "incidents/endings/links.h"
#include "incidents/endings/signal_chain.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// With no launcher to end them, a dead rank's peers wait until their collective times out, by default in 10 or 30 min.
constexpr Duration collective_timeout = 35min;
// A rank that closes its connections in a `finally` is noticed by its peers before its own exception is seen.
constexpr Duration unwinding_time = 10s;

// A launcher that was interrupted from the keyboard kills its workers. Nothing failed.
bool follows_interrupt(const Timeline& timeline, const Incident& failure) {
  if (!failure.is<Kill>() || failure.sent() == nullptr) return false;
  return std::ranges::any_of(trace_back(timeline, *failure.process, *failure.sent()),
                             [](const SignalStep& step) { return step.signal->number == SIGINT; });
}

// Of processes that were killed together, the report is about the one for which this is greatest.
auto weight_of(const Timeline& timeline, const Incident& kill) {
  const Process& process = *kill.process;
  std::uint64_t resident = kill.sent() != nullptr ? kill.sent()->target_resident : 0;
  // The OOM killer's first choice is the process that grew, and the rest only share its cgroup. Victims that it
  // chose one by one weigh the same, so that the first leads.
  if (process.oom_kill) return std::tuple(true, false, false, 0, process.oom_kill->whole_group ? resident : 0);
  // A small program that handles the signal, such as timeout or a shell, is only a wrapper that passes it on.
  constexpr std::uint64_t largest_wrapper = 16 << 20;
  if (kill.sent() != nullptr && kill.sent()->fate == SignalFate::handled && resident < largest_wrapper) resident = 0;
  const bool is_rank = leads_rank(timeline, process);
  return std::tuple(false, is_rank && process.cuda.used(), is_rank || process.cuda.used(),
                    is_rank ? -process.program.rank.value_or(0) : 0, resident);
}

// Sorts failures into trees. The root of each is an origin, and the rest followed from it.
class Origins {
 public:
  Origins(const Timeline& timeline, const std::vector<Incident>& failures) : timeline_(timeline) {
    nodes_.reserve(failures.size());
    for (const Incident& failure : failures) {
      if (!follows_interrupt(timeline, failure)) nodes_.push_back({&failure});
    }
    for (Node& node : nodes_) {
      node.matters = stands_alone(timeline, *node.failure);
      node.complaint = complaint_of(*node.failure);
      node.followers = {node.failure->process};
      of_process_[node.failure->process].push_back(&node);
      of_children_[node.failure->process->parent].push_back(&node);
    }
    // The first links rest on what a process did or said. The later ones rest on timing, so they are made only to
    // failures that matter: a job has helpers failing all the time.
    for (Node& node : nodes_) link_by_evidence(node);
    for (Node& node : nodes_) excuse_routine_kill(node);
    for (Node& node : nodes_) {
      if (!root_of(node).matters) continue;
      weighty_.push_back(&node);
      if (!blames_a_peer(node.complaint)) blaming_nobody_.push_back(&node);
    }
    for (Node& node : nodes_) link_by_timing(node);
  }

  // `placed` gets every process whose end is in one of them.
  std::vector<Incident> incidents(std::set<const Process*>& placed) {
    std::vector<Incident> incidents;
    std::map<const Node*, std::size_t> places;
    for (const Node& node : nodes_) {
      if (node.cause != nullptr || !node.matters) continue;
      const Incident& failure = *node.failure;
      const Process* survivor = survivor_of_tree(node);
      const bool is_only_an_ending = is_its_end(failure) && !failure.is<Crash>() && !failure.process->oom_kill;
      if (survivor != nullptr && is_only_an_ending && !timeline_.header().subject) continue;
      places[&node] = incidents.size();
      incidents.emplace_back(failure).survivor = survivor;
      if (is_its_end(*node.failure)) placed.insert(node.failure->process);
    }
    for (Node& node : nodes_) {
      const auto place = places.find(&root_of(node));
      if (node.cause == nullptr || place == places.end()) continue;
      const Incident& failure = *node.failure;
      const bool is_new = placed.insert(failure.process).second;
      if (!is_new && !failure.is<Crash>()) continue;
      const Actor* killer = failure.is<Kill>() || node.relation == Relation::killed ? killer_of(failure) : nullptr;
      const auto* raised = std::get_if<Exception>(&failure.what);
      incidents[place->second].consequences.push_back(
          {failure.process, killer != nullptr ? Relation::killed : node.relation, killer, failure.time,
           raised != nullptr ? raised->chain.data() : nullptr});
    }
    return incidents;
  }

 private:
  struct Node {
    const Incident* failure = nullptr;
    Node* cause = nullptr;
    Relation relation = Relation::followed;
    Complaint complaint = Complaint::none;
    // These two are of a root's whole tree.
    bool matters = false;
    std::vector<const Process*> followers;
  };

  static bool is_its_end(const Incident& failure) {
    return failure.signal() != 0 || failure.is<FailedExit>() || failure.is<Exception>();
  }

  static Node& root_of(Node& node) { return node.cause != nullptr ? root_of(*node.cause) : node; }

  // A manager such as Ray's ends well after its worker has failed, and the program that started it may still fail.
  const Process* survivor_of_tree(const Node& root) const {
    const Process* survivor = survivor_of(timeline_, *root.failure->process);
    const auto is_above = [&](const Process* follower) { return timeline_.is_ancestor(follower->pid(), *survivor); };
    return survivor != nullptr && std::ranges::none_of(root.followers, is_above) ? survivor : nullptr;
  }

  // `node` must be a root.
  static bool link(Node& node, Node* cause, Relation relation = Relation::followed) {
    Node* root = cause != nullptr ? &root_of(*cause) : &node;
    if (root == &node) return false;
    node.cause = root;
    node.relation = relation;
    root->matters = root->matters || node.matters;
    root->followers.insert(root->followers.end(), node.followers.begin(), node.followers.end());
    node.followers = {};
    return true;
  }

  // Those of `nodes`, which are in time order, that began within `span` before `time`.
  template <class Nodes>
  static auto between(Nodes& nodes, Time time, Duration span) {
    const auto time_of = Overloaded{[](const Node& node) { return node.failure->time; },
                                    [](const Node* node) { return node->failure->time; }};
    return std::span(std::ranges::lower_bound(nodes, time - span, {}, time_of),
                     std::ranges::upper_bound(nodes, time, {}, time_of));
  }

  void link_by_evidence(Node& node) {
    const Incident& failure = *node.failure;
    for (Node* earlier : of_process_[failure.process]) {
      if (earlier < &node && plays_out(failure, *earlier->failure) && link(node, earlier)) return;
    }
    if (failure.is<Exception>()) {
      link(node, subject_of(node));
    } else if (failure.is<FailedExit>() || failure.sender() != nullptr) {
      link_to_child(node);
    }
  }

  void link_to_child(Node& node) {
    const Incident& failure = *node.failure;
    // Writing a core file can put minutes between a fault and the death that others react to.
    const auto children = between(of_children_[failure.process->pid()], end_of(failure), collective_timeout);
    constexpr std::size_t most_tried = 16;
    for (std::size_t age = 0; age < children.size() && age < most_tried; age++) {
      Node* child = children[children.size() - 1 - age];
      if (timeline_.parent_of(*child->failure->process) != failure.process) continue;
      if (repeats_signal(failure, *child->failure) && link(node, child, Relation::echoed)) return;
      if (passes_status_on(timeline_, failure, *child->failure) && link(node, child)) return;
    }
  }

  // The failure of a descendant that this exception tells of.
  Node* subject_of(Node& node) {
    const Incident& failure = *node.failure;
    if (timeline_.children_of(*failure.process).empty()) return nullptr;
    const std::string words = words_of(failure);
    Node* best = nullptr;
    int surest = 0;
    for (Node& other : between(nodes_, failure.time, 10min)) {
      if (&other == &node || !timeline_.is_ancestor(failure.process->pid(), *other.failure->process)) continue;
      const int sureness = tells_of(timeline_, failure, words, *other.failure);
      // A launcher names the first of several, and ends the rest itself. A caller reports the last that it ran.
      if (sureness > surest || (sureness == 2 && surest == 2)) std::tie(best, surest) = std::pair(&other, sureness);
    }
    return best;
  }

  // A process that kills its own helper on the way to an exception has one failure, and that is the exception.
  void excuse_routine_kill(Node& node) {
    const Incident& kill = *node.failure;
    const Actor* killer = kill.is<Kill>() && node.followers.size() == 1 ? killer_of(kill) : nullptr;
    if (killer == nullptr || killer->pid != kill.process->parent || carries_job(timeline_, *kill.process)) return;
    for (Node* later : of_process_[timeline_.parent_of(*kill.process)]) {
      if (later->failure->is<Exception>() && later->failure->time > kill.time) node.matters = false;
    }
  }

  void link_by_timing(Node& node) {
    if (node.cause != nullptr) return;
    const Incident& failure = *node.failure;
    // A fault of the CPU's is never another process's doing, which spares a crash loop the search.
    if (!is_its_end(failure) || (failure.is<Crash>() && failure.sent() == nullptr)) return;
    if ((blames_a_peer(node.complaint) || node.complaint == Complaint::lost_connection) &&
        link(node, first_among_peers(node)))
      return;
    for (Node* first : between(weighty_, failure.time, failure.is<Crash>() ? aftermath : collective_timeout)) {
      Node& root = root_of(*first);
      if (&root == &node || first->failure->process == failure.process) continue;
      if (killed_together(timeline_, failure, *root.failure)) {
        const bool leads = weight_of(timeline_, failure) > weight_of(timeline_, *root.failure);
        if (leads ? link(root, &node) : link(node, &root)) {
          if (!leads) return;
        }
      } else if (is_cleanup(timeline_, failure, *first->failure, root.followers)) {
        link(node, &root, Relation::killed);
        return;
      } else if (follows(failure, *first->failure)) {
        link(node, &root);
        return;
      }
    }
  }

  // Whether an exit or an exception that has no other explanation is put down to a failure just before it.
  bool follows(const Incident& failure, const Incident& first) const {
    const Process& process = *failure.process;
    const Duration delay = failure.time - end_of(first);
    if (delay > aftermath || !process.alive_at(first.time) || !share_a_job(process, *first.process)) return false;
    const bool is_above = timeline_.is_ancestor(process.pid(), *first.process);
    if (failure.is<FailedExit>())
      return is_above || carries_job(timeline_, *first.process) || !carries_job(timeline_, process) || delay < 2s;
    if (!failure.is<Exception>()) return false;
    const Actor* killer = first.is<Kill>() ? killer_of(first) : nullptr;
    return raised_alike(failure, first) ||
           (is_above && delay < 5s && (killer == nullptr || killer->pid != process.pid()));
  }

  // The failure that a rank noticed when its connection closed or its collective timed out.
  Node* first_among_peers(Node& node) {
    const Incident& failure = *node.failure;
    Node* also_blames = nullptr;
    const Time until = failure.time + unwinding_time;
    const Duration span = collective_timeout + unwinding_time;
    // Thousands of ranks may give up together, and the first few of them stand for the rest.
    constexpr std::size_t most_tried = 64;
    const auto all = between(weighty_, until, span);
    const auto own_faults = between(blaming_nobody_, until, span);
    std::vector<Node*> others(own_faults.begin(), own_faults.end());
    std::ranges::copy(all.first(std::min(all.size(), most_tried)), std::back_inserter(others));
    for (Node* other : others) {
      const Incident& first = *other->failure;
      const bool is_peer = first.process != failure.process && share_a_job(*failure.process, *first.process) &&
                           failure.process->alive_at(std::min(first.time, failure.time));
      if (!is_peer || &root_of(*other) == &node) continue;
      const bool both_carry = carries_job(timeline_, *failure.process) && carries_job(timeline_, *first.process);
      // Any other connection may have led to anything, so only a failure at that very time explains its loss.
      const bool is_sure = both_carry && blames_a_peer(node.complaint);
      if (!is_sure && failure.time - end_of(first) > unwinding_time) continue;
      const bool is_later = first.time > failure.time;
      if (blames_a_peer(other->complaint) || other->complaint == node.complaint) {
        if (!is_later && also_blames == nullptr) also_blames = other;
      } else if (!is_later || (first.is<Exception>() && leads_rank(timeline_, *first.process))) {
        return other;
      }
    }
    return also_blames;
  }

  const Timeline& timeline_;
  std::vector<Node> nodes_;  // in time order, as are the lists below
  std::map<const Process*, std::vector<Node*>> of_process_;
  std::map<Pid, std::vector<Node*>> of_children_;
  std::vector<Node*> weighty_;         // those in a tree that matters
  std::vector<Node*> blaming_nobody_;  // of those
};

const Actor* sender_of_fatal_signal(const Process& process) {
  const auto fatal = std::ranges::find(process.signals, process.fatal_signal(), &Signal::number);
  return fatal == process.signals.end() ? nullptr : sender_of(*fatal);
}

// A process of the same job that ended badly, but not by a failure of its own, is listed under the nearest incident.
void attach_bad_exit(const Timeline& timeline, const Process& process, std::vector<Incident>& incidents) {
  const Time end = process.exit.value_or(Exit{}).time;
  Incident* nearest = nullptr;
  auto incident = std::ranges::upper_bound(incidents, end, {}, &Incident::time);
  while (incident != incidents.begin()) {
    --incident;
    if (end - incident->time > aftermath) break;
    if (!share_a_job(process, *incident->process) || !process.alive_at(incident->time)) continue;
    nearest = &*incident;
    if (timeline.is_ancestor(process.pid(), *incident->process)) break;
  }
  if (nearest == nullptr) return;
  const Actor* killer = sender_of_fatal_signal(process);
  const bool by_another = killer != nullptr && killer->pid != process.pid();
  nearest->consequences.push_back(
      {&process, by_another ? Relation::killed : Relation::followed, by_another ? killer : nullptr, end});
}

}  // namespace

std::vector<Incident> fold_consequences(const Timeline& timeline, const std::vector<Incident>& failures) {
  std::set<const Process*> placed;
  std::vector<Incident> incidents = Origins(timeline, failures).incidents(placed);
  for (const auto& [key, process] : timeline.processes()) {
    if (ended_badly(process) && !placed.contains(&process)) attach_bad_exit(timeline, process, incidents);
  }
  for (Incident& incident : incidents) {
    std::ranges::stable_sort(incident.consequences, {}, [&](const Consequence& c) { return time_shown(c, incident); });
  }
  return incidents;
}

Time time_shown(const Consequence& consequence, const Incident& incident) {
  if (consequence.exception != nullptr) return consequence.time;
  return consequence.process->exit ? consequence.process->exit->time : incident.time;
}

}  // namespace tracegpu
