#include "agent/store/query.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "agent/store/files.h"
#include "base/error.h"
#include "base/text.h"

namespace tracegpu {
namespace {

// The kernel keeps 15 bytes of a name.
bool has_name(const Occurrence& occurrence, std::string_view name) {
  return occurrence.comm == name || occurrence.comm == base_name(name).substr(0, 15);
}

bool matches(const Occurrence& occurrence, const Query& query) {
  const std::string& any = query.match;
  return (any.empty() || any == std::to_string(occurrence.pid) || has_name(occurrence, any) ||
          occurrence.job().answers_to(any) || abbreviates(any, occurrence.signature)) &&
         query.pid.value_or(occurrence.pid) == occurrence.pid &&
         (query.name.empty() || has_name(occurrence, query.name)) &&
         (query.job.empty() || occurrence.job().answers_to(query.job)) &&
         occurrence.time >= query.since.value_or(occurrence.time);
}

// An index remembers only some occurrences, but each knows its place in the count.
void count_from(WallTime since, Group& group) {
  const auto first = std::ranges::lower_bound(group.recent, since, {}, &Occurrence::time);
  if (group.first >= since || first == group.recent.end()) return;
  const auto remembered = static_cast<std::uint64_t>(group.recent.end() - first);
  group.may_have_more =
      group.count > group.recent.size() && (first == group.recent.begin() || first[-1].ordinal + 1 != first->ordinal);
  group.count =
      first->ordinal != 0 ? std::max(group.count - std::min(group.count, first->ordinal - 1), remembered) : remembered;
}

}  // namespace

Matches search_store(const Query& query) {
  const Fd store = open_file(query.store, O_RDONLY | O_DIRECTORY);
  if (!store) {
    const char* hint = errno == ENOENT ? "; `sudo trace-gpu agent` makes it, and --store names another" : "";
    throw Error(ExitStatus::failed, fmt::format("cannot read the store {}: {}{}", query.store, reason(), hint));
  }
  Matches found;
  for (const std::uint32_t owner : owners_in(store.get())) {
    const std::string folder = fmt::format("{}{}{}/", query.store, query.store.ends_with('/') ? "" : "/", owner);
    const Shelf shelf(store.get(), owner, false);
    if (!shelf) {
      if (errno == EACCES && owner != geteuid()) {
        found.others_hidden = true;
      } else {
        found.unreadable.push_back(folder);
      }
      continue;
    }
    std::vector<std::string> unreadable;
    for (Group& group : shelf.groups(unreadable)) {
      if (query.since) count_from(*query.since, group);
      std::erase_if(group.recent, [&](const Occurrence& occurrence) { return !matches(occurrence, query); });
      for (Occurrence& occurrence : group.recent) {
        if (!occurrence.file.empty()) occurrence.file.insert(0, folder);
      }
      if (!group.recent.empty()) found.groups.push_back(std::move(group));
    }
    for (const std::string& name : unreadable) found.unreadable.push_back(folder + name);
  }
  std::ranges::sort(found.groups, std::greater(), [](const Group& group) { return group.latest().time; });
  return found;
}

std::optional<WallTime> parse_since(std::string_view text, WallTime now) {
  std::tm date{};
  if (text == "today" || text == "yesterday") {
    const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
    localtime_r(&seconds, &date);
    date = {.tm_mday = date.tm_mday - (text == "today" ? 0 : 1),
            .tm_mon = date.tm_mon,
            .tm_year = date.tm_year,
            .tm_isdst = -1};
    return std::chrono::system_clock::from_time_t(std::mktime(&date));
  }
  const std::string typed(text);
  for (const char* format :
       {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d"}) {
    date = {.tm_isdst = -1};
    const char* end = strptime(typed.c_str(), format, &date);
    const std::string_view zone = end != nullptr ? end : "?";
    if ((!zone.empty() && zone != "Z" && zone != " UTC") || date.tm_year < 70 || date.tm_year > 300) continue;
    return std::chrono::system_clock::from_time_t(zone.empty() ? std::mktime(&date) : timegm(&date));
  }
  if (text.starts_with('-')) text.remove_prefix(1);
  if (text.ends_with(" ago")) text.remove_suffix(4);
  const auto ago = parse_duration(text);
  return ago ? std::optional(now - *ago) : std::nullopt;
}

}  // namespace tracegpu
