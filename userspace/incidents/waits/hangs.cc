#include "incidents/waits/hangs.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "incidents/consequences.h"
#include "incidents/last_words.h"
#include "timeline/signals.h"
#include "timeline/wall_time.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A waiter that gives up takes this long, at most, to be seen failing.
constexpr Duration time_to_fail = 15s;

// One look of each time at which the job was looked at.
std::map<Time, const Look*> looks_in(const Timeline& timeline) {
  std::map<Time, const Look*> looks;
  for (const auto& [key, process] : timeline.processes()) {
    for (const auto& look : process.looks) {
      if (look && look->reason != LookReason::trace_end) looks.emplace(look->time, look.get());
    }
  }
  return looks;
}

std::optional<Time> when_it_moved(const WaitGraph& graph, Time still_since) {
  for (const Waiter& waiter : graph.waiters) {
    const auto& moves = waiter.process->moved_again;
    const auto found = std::ranges::find(moves, still_since, &MovedAgain::still_since);
    if (found != moves.end()) return found->time;
  }
  return std::nullopt;
}

bool mentions_timeout(const std::string& text) { return is_known_as(Role::timeout, text.substr(0, 1024)); }

// Whether it said, as it failed, that it had waited too long. None if it said nothing.
std::optional<bool> says_it_timed_out(const Process& process, Time after) {
  std::optional<bool> says;
  for (const AbortTexts& texts : process.abort_texts) {
    const std::string words = texts.exception_text + texts.printed;
    if (texts.time > after && !words.empty()) says = says.value_or(false) || mentions_timeout(words);
  }
  for (const ExceptionSeen& seen : process.exceptions) {
    for (const PythonException& exception : seen.chain) {
      // An exit call's own SystemExit says nothing.
      if (seen.time > after && exception.type != "SystemExit")
        says = says.value_or(false) || mentions_timeout(describe(exception));
    }
  }
  return says;
}

// A fault, the OOM killer and an error of the GPU have causes of their own, whatever the job was waiting for.
bool could_end_a_hang(const Incident& incident) {
  const bool faulted = incident.fault() != nullptr && incident.fault()->code > 0;
  return !faulted && !incident.process->oom_kill && !incident.is<CudaError>() && !incident.is<DescriptorsLost>() &&
         !incident.is<Hang>();
}

bool was_looked_at(const Process& process, Time time) { return look_at(process, time) != nullptr; }

struct FirstFailure {
  const Process* process = nullptr;
  Time time = Time::max();
  bool has_own_cause = false;
};

// A rank's helper may fail unnoticed, so an exit counts only where it is a rank's own.
FirstFailure first_failure_after(const WaitGraph& graph, Time time, const std::vector<Incident>& incidents) {
  FirstFailure first;
  for (const Incident& incident : incidents) {
    if (incident.time > time && incident.time < first.time && !incident.is<Hang>())
      first = {incident.process, incident.time, !could_end_a_hang(incident)};
  }
  for (const RankThreads& member : graph.ranks) {
    const Process& process = *graph.waiters[member.main].process;
    if (process.exit && process.exit->wait_status.value_or(0) != 0 && process.exit->time < first.time)
      first = {&process, process.exit->time};
  }
  return first;
}

bool is_asked_to_end(const Process& process, Time from, Time until) {
  return std::ranges::any_of(process.signals, [&](const Signal& signal) {
    const bool ends = signal.number == SIGTERM || signal.number == SIGKILL || signal.number == SIGINT ||
                      signal.number == SIGABRT || signal.number == SIGALRM || signal.number == SIGXCPU;
    return ends && signal.time > from && signal.time <= until;
  });
}

// The job was standing still, and then it failed. That was a hang if the waiting ranks said that they had timed out,
// or if it would have been one had it been asked about, and was then ended from outside or by a rank that was waiting.
std::optional<Hang> hang_that_ended(const std::shared_ptr<const WaitGraph>& graph, const Look& look,
                                    const std::vector<Incident>& incidents) {
  constexpr Duration shortest = 3s;
  const FirstFailure first = first_failure_after(*graph, look.time, incidents);
  if (first.process == nullptr || first.has_own_cause) return std::nullopt;
  const bool was_waiting = std::ranges::any_of(graph->ranks, [&](const RankThreads& member) {
    return member.in_collective && graph->waiters[member.main].process == first.process;
  });
  const std::optional<bool> timed_out = was_waiting ? says_it_timed_out(*first.process, look.time) : std::nullopt;
  const std::optional<Time> moved = when_it_moved(*graph, look.still_since);
  if (timed_out == true) {
    auto chain = moved && first.time - *moved > time_to_fail ? std::nullopt : find_chain(*graph, true);
    return chain ? std::optional(Hang{graph, std::move(*chain), true}) : std::nullopt;
  }
  const bool from_outside = is_asked_to_end(*first.process, look.time, first.time);
  if (first.time - look.still_since < shortest || (moved && first.time - *moved > (from_outside ? 1s : shortest)) ||
      !(from_outside || (was_waiting && !timed_out)))
    return std::nullopt;
  auto chain = find_chain(*graph);
  // A rank that was killed alone, while others waited for it, is the origin of its own incident.
  if (!chain || chain->steps.size() < 2) return std::nullopt;
  return Hang{.graph = graph, .chain = std::move(*chain), .cut_short = first.time - look.still_since < 1min};
}

void add_consequence(Incident& hang, const Consequence& consequence) {
  if (std::ranges::count(hang.consequences, consequence.process, &Consequence::process) == 0)
    hang.consequences.push_back(consequence);
}

Consequence consequence_of(const Process& process) {
  const auto fatal = std::ranges::find(process.signals, process.fatal_signal(), &Signal::number);
  const Actor* killer = fatal != process.signals.end() ? sender_of(*fatal) : nullptr;
  return killer != nullptr && killer->pid != process.pid() ? Consequence{&process, Relation::killed, killer}
                                                           : Consequence{&process};
}

// Whatever ends the job's processes while it still hangs is the end of that hang.
void take_consequences(const Timeline& timeline, Incident& incident, std::vector<Incident>& others) {
  Hang& hang = std::get<Hang>(incident.what);
  const Time seen = hang.end().look->time;
  const FirstFailure first = first_failure_after(*hang.graph, seen, others);
  // A rank that gives up waiting moves, in order to fail.
  if (hang.moved_again && first.time - *hang.moved_again > time_to_fail) return;
  if (hang.moved_again && first.process != nullptr && says_it_timed_out(*first.process, seen) == false) return;
  hang.moved_again.reset();
  std::erase_if(others, [&](const Incident& other) {
    if (other.time <= seen || !could_end_a_hang(other) || !was_looked_at(*other.process, seen)) return false;
    Consequence own = consequence_of(*other.process);
    if (const auto* raised = std::get_if<Exception>(&other.what)) {
      own.time = other.time;
      own.exception = raised->chain.data();
    }
    add_consequence(incident, own);
    for (const Consequence& consequence : other.consequences) add_consequence(incident, consequence);
    return true;
  });
  for (const auto& [key, process] : timeline.processes()) {
    const bool is_incident = std::ranges::any_of(
        others, [&own = process](const Incident& other) { return other.process == &own && other.signal() != 0; });
    if (was_looked_at(process, seen) && process.exit && process.exit->wait_status.value_or(0) != 0 && !is_incident)
      add_consequence(incident, consequence_of(process));
  }
  std::ranges::stable_sort(incident.consequences, {}, [&](const Consequence& each) {
    return each.exception != nullptr || each.process->exit ? time_shown(each, incident) : Time::max();
  });
}

bool is_lasting_hang(const Incident& incident) {
  const Hang* hang = std::get_if<Hang>(&incident.what);
  return hang != nullptr && !hang->moved_again;
}

// What one host makes of such a wait is overtaken by what all of them show.
// Whether it is on the hang's chain, or waits just as one that is.
bool is_told_of(const Process& process, const Hang& hang) {
  for (std::size_t step = 0; step < hang.chain.steps.size(); step++) {
    const auto is_its = [&](std::size_t waiter) { return hang.graph->waiters[waiter].process == &process; };
    if (std::ranges::any_of(hang.company_at(step), is_its)) return true;
  }
  return false;
}

bool only_awaits_ranks(const Hang& hang) { return hang.end().awaits_ranks() || hang.end().obstacle == Obstacle::stays; }

}  // namespace

void add_hangs(const Timeline& timeline, std::vector<Incident>& incidents) {
  std::set<Time> explained;
  for (const auto& [time, look] : looks_in(timeline)) {
    if (explained.contains(look->still_since)) continue;
    const auto graph = std::make_shared<const WaitGraph>(std::array{HostLook{&timeline, time}});
    std::optional<Hang> hang;
    if (look->reason == LookReason::ending) {
      hang = hang_that_ended(graph, *look, incidents);
    } else if (auto chain = find_chain(*graph)) {
      hang = Hang{graph, std::move(*chain), false, when_it_moved(*graph, look->still_since)};
    }
    if (!hang) continue;
    explained.insert(look->still_since);
    Incident incident = incident_of(std::move(*hang));
    take_consequences(timeline, incident, incidents);
    incidents.insert(std::ranges::upper_bound(incidents, incident.time, {}, &Incident::time), std::move(incident));
  }
}

void join_hangs(std::vector<Analysis>& analyses) {
  // Looks that lie further apart than this may not be of the same standstill.
  constexpr Duration furthest_apart = 30min;
  std::vector<HostLook> looks;
  std::set<std::tuple<std::string, ProcessKey>> seen;
  std::optional<WallTime> first_time;
  bool timed_out = false, any_hang = false;
  std::vector<Analysis*> joined;
  for (Analysis& analysis : analyses) {
    const Timeline& timeline = *analysis.timeline;
    const std::map<Time, const Look*> all = looks_in(timeline);
    if (all.empty()) continue;
    const auto own = std::ranges::find_if(analysis.incidents, is_lasting_hang);
    const Hang* hang = own != analysis.incidents.end() ? &std::get<Hang>(own->what) : nullptr;
    const Time time = hang != nullptr ? hang->end().look->time : all.rbegin()->first;
    const WallTime wall = wall_time(timeline.header(), time);
    bool is_new = std::chrono::abs(wall - first_time.value_or(wall)) < furthest_apart;
    for (const auto& [key, process] : timeline.processes()) {
      if (is_new && was_looked_at(process, time)) is_new = seen.emplace(timeline.header().host, key).second;
    }
    if (!is_new) continue;
    first_time = first_time.value_or(wall);
    timed_out = timed_out || (hang != nullptr && hang->timed_out);
    any_hang = any_hang || hang != nullptr;
    looks.push_back({&timeline, time});
    joined.push_back(&analysis);
  }
  if (looks.size() < 2 || !any_hang) return;

  const auto graph = std::make_shared<const WaitGraph>(looks);
  // Recordings of unrelated jobs keep their own hangs.
  std::set<const Timeline*> related;
  for (const RankThreads& rank : graph->ranks) {
    if (!rank.rank || rank.group != graph->ranks.front().group) return;
    related.insert(graph->waiters[rank.main].timeline);
  }
  if (related.size() != looks.size()) return;
  auto chain = find_chain(*graph, timed_out);
  std::optional<Incident> joint =
      chain ? std::optional(incident_of({graph, std::move(*chain), timed_out})) : std::nullopt;
  const Timeline* home = joint ? std::get<Hang>(joint->what).end().timeline : nullptr;
  for (Analysis* analysis : joined) {
    auto& incidents = analysis->incidents;
    const bool is_home = joint && analysis->timeline == home;
    analysis->shares_a_hang = joint && !is_home;
    const auto own = std::ranges::find_if(incidents, is_lasting_hang);
    // With no chain, a rank on another host was still at work, and those that waited for it were not hung.
    if (own != incidents.end() && (is_home || only_awaits_ranks(std::get<Hang>(own->what)) ||
                                   (joint && is_told_of(*own->process, std::get<Hang>(joint->what))))) {
      if (is_home) joint->consequences = std::move(own->consequences);
      incidents.erase(own);
    }
    if (!is_home) continue;
    if (joint->consequences.empty()) take_consequences(*home, *joint, incidents);
    incidents.insert(incidents.begin(), *joint);
  }
}

}  // namespace tracegpu
