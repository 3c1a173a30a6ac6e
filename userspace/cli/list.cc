// trace-gpu list, and the look-up that `report` and `export` share with it.
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "agent/store/json.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/list.h"
#include "cli/wait_for_agent.h"
#include "examine/console.h"

namespace tracegpu {
namespace {

using Row = std::vector<std::string>;

std::string local_time(WallTime time) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::localtime(std::chrono::system_clock::to_time_t(time)));
}

std::string job_of(const Occurrence& occurrence) {
  const Labels& labels = occurrence.labels;
  std::string job = !labels.slurm_job.empty()   ? labels.slurm_job
                    : !labels.pod_uid.empty()   ? labels.pod_uid.substr(0, 8)
                    : !labels.container.empty() ? labels.container.substr(0, 12)
                                                : occurrence.job_id;
  if (occurrence.rank) job += fmt::format("{}rank {}", job.empty() ? "" : " ", *occurrence.rank);
  return job.empty() ? "-" : job;
}

Row row_of(const Occurrence& occurrence, std::string second_column) {
  return {local_time(occurrence.time),
          std::move(second_column),
          occurrence.signature.substr(0, 8),
          occurrence.user.empty() ? std::to_string(occurrence.uid) : occurrence.user,
          job_of(occurrence),
          std::to_string(occurrence.pid),
          occurrence.comm,
          occurrence.signal.empty() ? occurrence.kind : occurrence.signal,
          occurrence.finding.empty() ? "unknown" : fmt::format("{} ({})", occurrence.finding, occurrence.confidence)};
}

std::vector<const Occurrence*> newest_first(const std::vector<Group>& groups) {
  std::vector<const Occurrence*> all;
  for (const Group& group : groups) {
    for (const Occurrence& occurrence : group.recent) all.push_back(&occurrence);
  }
  std::ranges::sort(all, std::greater(), &Occurrence::time);
  return all;
}

struct Found : Matches {
  JobStatus status;  // of the job that was asked for

  bool is_sound() const {
    return groups.empty() && (status.state == JobState::ended || status.state == JobState::running);
  }
};

Found search(const Query& query) {
  const JobStatus status = wait_for_agent(query);
  Found found{search_store(query), status};
  for (const std::string& path : found.unreadable) say(path + " cannot be read, and is left out");
  // The store remembers what earlier agents saw.
  if (!query.job.empty() &&
      (!found.groups.empty() || !search_store({.store = query.store, .job = query.job}).groups.empty()))
    found.status.state = JobState::failed;
  return found;
}

std::string nothing_found(const Query& query, const Found& found) {
  const std::string of_job = describe_job_status(found.status, query.job.empty() ? query.match : query.job);
  if (found.is_sound()) return of_job;
  // A word on its own may be a pid or a name, so it is called a job only if it is known as one.
  const bool is_job = !query.job.empty() || found.status.state > JobState::not_seen;
  return fmt::format("no incident {}in {}{}{}", query.narrows() ? "matches " : "", query.store,
                     is_job ? "; " + of_job : "", found.others_hidden ? "; other users' incidents need sudo" : "");
}

// That of the newest match, or else of another incident with its signature.
std::string recording_for(const Query& query, const Found& found) {
  if (found.groups.empty()) throw Error(ExitStatus::failed, nothing_found(query, found));
  const Occurrence& newest = found.groups[0].latest();
  if (!newest.file.empty()) return newest.file;
  const std::string what = fmt::format("{} {} at {}", newest.comm, newest.pid, local_time(newest.time));
  // Processes that were killed share a signature wherever they stood, and one who asks for a job wants no other.
  const bool by_job = !query.job.empty() || newest.job().answers_to(query.match);
  const Matches alike =
      by_job || newest.kind == "kill" ? Matches{} : search_store({.store = query.store, .match = newest.signature});
  for (const std::vector<Group>* groups : {&found.groups, &alike.groups}) {
    for (const Occurrence* other : newest_first(*groups)) {
      if (other->file.empty() || other->uid != newest.uid || other->signature != newest.signature) continue;
      say(fmt::format("{} was counted and not recorded; this is pid {}, which has the same signature", what,
                      other->pid));
      return other->file;
    }
  }
  throw Error(ExitStatus::failed, fmt::format("{} was counted, but no recording of it is kept", what));
}

}  // namespace

void print_table(std::vector<Row> rows) {
  Page page = page_for(STDOUT_FILENO);
  std::vector<std::size_t> widths(rows[0].size());
  for (Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); i++) {
      row[i] = printable(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i + 1 < row.size(); i++) line += fmt::format("{:<{}}  ", row[i], widths[i]);
    page.line(line + row.back(), &row == rows.data() ? Style::heading : Style::plain);
  }
  print(page.text());
}

int run_list(const ListOptions& options) {
  const Found found = search(options.query);
  if (options.json) {
    print(list_json(found.groups, options.query.job.empty() ? "" : job_state_name(found.status.state)));
    return 0;
  }
  if (found.groups.empty()) {
    say(nothing_found(options.query, found));
    return 0;
  }
  std::vector<Row> rows{{options.all ? "TIME" : "LAST SEEN", options.all ? "RECORDING" : "COUNT", "SIGNATURE", "USER",
                         "JOB", "PID", "NAME", "WHAT", "CAUSE"}};
  if (options.all) {
    for (const Occurrence* each : newest_first(found.groups))
      rows.push_back(row_of(*each, each->file.empty() ? "none" : format_size(each->size)));
  } else {
    for (const Group& group : found.groups)
      rows.push_back(row_of(group.latest(), std::to_string(group.count) + (group.may_have_more ? "+" : "")));
  }
  print_table(std::move(rows));
  if (isatty(STDOUT_FILENO) != 0) {
    const std::string& store = options.query.store;
    say(fmt::format("to read one: trace-gpu report {}{}", store == default_store ? "" : "--store " + store + " ",
                    found.groups[0].latest().signature.substr(0, 8)));
  }
  return 0;
}

std::vector<Occurrence> recorded_occurrences(const Query& query) {
  const Found found = search(query);
  if (found.is_sound()) {
    say(nothing_found(query, found));
    return {};
  }
  if (found.groups.empty()) throw Error(ExitStatus::failed, nothing_found(query, found));
  std::vector<Occurrence> recorded;
  for (const Occurrence* each : newest_first(found.groups)) {
    if (!each->file.empty()) recorded.push_back(*each);
  }
  if (recorded.empty()) throw Error(ExitStatus::failed, "its incidents were counted, but no recording of them is kept");
  return recorded;
}

std::vector<std::string> find_recordings(const std::vector<std::string>& words, const Query& query) {
  const bool has_store = query.store != default_store || access(default_store, F_OK) == 0;
  if (words.empty() && !has_store && !query.narrows()) {
    throw Error(ExitStatus::usage,
                fmt::format("name a FILE: there is no store at {}; see trace-gpu --help", default_store));
  }
  if (words.empty()) return {recording_for(query, search(query))};
  std::vector<std::string> files;
  for (const std::string& word : words) {
    const bool is_path = word.empty() || word == "-" || word.find('/') != std::string::npos || word.ends_with(".tgpu");
    // A program or a folder of that name is no recording, and may well lie here.
    const bool exists = access(word.c_str(), F_OK) == 0;
    if (is_path || !has_store || (exists && access(word.c_str(), X_OK) != 0)) {
      files.push_back(word);
      continue;
    }
    Query narrowed = query;
    narrowed.match = word;
    // A folder of recordings is read with no regard to the agent.
    if (std::error_code ignored; std::filesystem::is_directory(word, ignored)) narrowed.wait = {};
    const Found found = search(narrowed);
    if (found.groups.empty() && !exists)
      throw Error(ExitStatus::failed, fmt::format("{}: no such file, and {}", word, nothing_found(narrowed, found)));
    files.push_back(found.groups.empty() ? word : recording_for(narrowed, found));
  }
  return files;
}

}  // namespace tracegpu
