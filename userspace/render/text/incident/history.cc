#include "render/text/incident/history.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "incidents/consequences.h"
#include "incidents/fault_site.h"
#include "incidents/job/job.h"
#include "render/text/kinds.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

constexpr std::size_t most_entries = 8;

struct Entry {
  Time time;
  Pid pid{};
  std::string text;
  std::vector<std::string> quoted;  // lines that are shown under it
};

// Folds entries that differ only in a count.
class Tally {
 public:
  void add(Time time, Pid pid, const std::string& verb, const std::string& noun, const std::string& rest) {
    auto& [count, last] = counts_[{pid, verb, noun, rest}];
    count++;
    last = std::max(last, time);
  }

  void append_to(std::vector<Entry>& entries) const {
    for (const auto& [key, value] : counts_) {
      const auto& [pid, verb, noun, rest] = key;
      entries.push_back({value.second, pid, fmt::format("{} {}{}", verb, count_of(value.first, noun), rest)});
    }
  }

 private:
  std::map<std::tuple<Pid, std::string, std::string, std::string>, std::pair<std::uint64_t, Time>> counts_;
};

void add_birth(const Timeline& timeline, const Process& process, std::vector<Entry>& entries, Tally& tally) {
  if (process.executed) entries.push_back({*process.executed, process.pid(), "executed " + process.program.path});
  if (process.found)
    entries.push_back({*process.found, process.pid(), "was already running when the trace began to follow it"});
  if (!process.fork) return;
  std::string text = fmt::format("forked {}{}", process.pid(), from_site(timeline, process.fork->stack));
  if (!process.executed && !process.fork->shares_memory && process.fork->parent_threads > 1) {
    text += fmt::format(", leaving {} behind", count_of(process.fork->parent_threads - 1, "thread"));
  }
  entries.push_back({process.key.started, process.parent, text});
  for (const ThreadLeftBehind& left : process.fork->left_behind) {
    if (left.origin.older_than_trace || left.tid == leader_of(left.pid)) continue;
    tally.add(left.origin.started, left.pid, "started", "thread", from_site(timeline, left.origin.stack));
  }
}

void add_signals(const Incident& incident, Tally& tally) {
  constexpr const char* fates[] = {"still pending", "merged with a pending one", "ignored", "dropped", "handled",
                                   "default action"};
  for (const Signal& signal : incident.process->signals) {
    if (signal.time >= incident.time || &signal == incident.sent()) continue;
    if (is_routine(signal) && !is_crash_signal(signal.number)) continue;
    const Actor* sender = sender_of(signal);
    const std::string from = sender != nullptr ? fmt::format(" from {} (pid {})", sender->name, sender->pid) : "";
    const std::string fate = is_routine(signal) ? "survived" : fates[static_cast<std::size_t>(signal.fate)];
    tally.add(signal.time, incident.process->pid(), is_routine(signal) ? "got at least" : "got",
              signal_name(signal.number), fmt::format("{} ({})", from, fate));
  }
}

void write_entries(Page& page, const std::vector<Entry>& entries, Time origin) {
  for (const Entry& entry : entries) {
    const std::string offset = (entry.time < origin ? "-" : "+") + format_duration(entry.time - origin);
    page.line(fmt::format("  {:>9}  {}  {}", offset, entry.pid, entry.text));
    for (const std::string& line : entry.quoted) page.paragraph("             | ", line);
  }
}

}  // namespace

std::string describe(const Consequence& consequence) {
  const Process& process = *consequence.process;
  const std::string rank = process.program.rank ? fmt::format(" (rank {})", *process.program.rank) : "";
  const std::string how = process.exit ? describe_exit(*process.exit) : "a signal";
  if (consequence.relation == Relation::echoed)
    return fmt::format("{}{} passed on its child's {}", process.name, rank, how);
  if (consequence.exception != nullptr)
    return fmt::format("{}{} raised {}", process.name, rank, describe(*consequence.exception));
  if (process.oom_kill) return fmt::format("{}{} was killed by the OOM killer", process.name, rank);
  if (consequence.killer != nullptr && process.exit && process.fatal_signal() == 0) {
    return fmt::format("{}{} was told to stop by {} (pid {}), and ended with {}", process.name, rank,
                       consequence.killer->name, consequence.killer->pid, how);
  }
  if (consequence.killer != nullptr) {
    return fmt::format("{}{} was killed by {} from {} (pid {})", process.name, rank, how, consequence.killer->name,
                       consequence.killer->pid);
  }
  if (const auto status = process.exit ? process.exit->wait_status : std::nullopt; status && WIFEXITED(*status))
    return fmt::format("{}{} exited with status {}", process.name, rank, WEXITSTATUS(*status));
  return fmt::format("{}{} died of {}", process.name, rank, how);
}

std::vector<std::string> whole_message_of(const PythonException& exception) {
  const std::string whole = exception.text.empty() ? exception.type : exception.type + ": " + exception.text;
  const std::vector<std::string_view> lines = split(whole, '\n');
  return {lines.begin(), lines.end()};
}

void write_history(Page& page, const Timeline& timeline, const Incident& incident) {
  const Process& process = *incident.process;
  std::vector<Entry> entries;
  Tally tally;
  // Where a start is evidence, the finding cites it. A crash in a copy of another process always has its fork.
  Tally unasked;
  if (page.shows_all() || (incident.is<Crash>() && !process.executed && process.fork))
    add_birth(timeline, process, entries, page.shows_all() ? tally : unasked);
  for (const Thread* thread : page.shows_all() ? process.threads_at(incident.time) : std::vector<const Thread*>()) {
    if (thread->origin.older_than_trace || thread->tid == leader_of(process.pid())) continue;
    tally.add(thread->origin.started, process.pid(), "started", "thread", from_site(timeline, thread->origin.stack));
  }
  add_signals(incident, tally);
  tally.append_to(entries);
  std::erase_if(entries, [&](const Entry& entry) { return entry.time > incident.time; });
  if (entries.empty()) return;

  std::ranges::stable_sort(entries, {}, &Entry::time);
  if (!page.shows_all() && entries.size() > most_entries) entries.erase(entries.begin(), entries.end() - most_entries);
  page.line(words_for(incident).history_heading, Style::heading);
  write_entries(page, entries, incident.time);
}

void write_consequences(Page& page, const Incident& incident, const std::string& heading, std::size_t skip) {
  constexpr std::size_t most_consequences = 3, fits = 96;
  std::vector<Entry> entries;
  for (const Consequence& each : std::span(incident.consequences).subspan(skip)) {
    if (!page.shows_all() && plays(*each.process, Role::wrapper)) continue;
    Entry& entry = entries.emplace_back(Entry{time_shown(each, incident), each.process->pid(), describe(each)});
    if (each.exception == nullptr) continue;
    if (!page.shows_all()) {
      entry.text = shortened(entry.text, fits);
    } else if (!entry.text.ends_with(each.exception->text)) {
      entry.quoted = whole_message_of(*each.exception);
    }
  }
  if (entries.empty()) return;
  const std::size_t hidden =
      page.shows_all() || entries.size() <= most_consequences ? 0 : entries.size() + 1 - most_consequences;
  entries.resize(entries.size() - hidden);
  page.line(heading, Style::heading);
  write_entries(page, entries, incident.time);
  if (hidden > 0) page.line(fmt::format("  ... and {} more", hidden), Style::quiet);
}

}  // namespace tracegpu
