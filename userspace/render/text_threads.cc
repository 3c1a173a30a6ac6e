#include "render/text_threads.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "timeline/fault_site.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t crashed_lines = 16;
constexpr std::size_t sibling_lines = 7;
constexpr std::size_t most_groups = 4;

struct Row {
  std::string name;
  std::string place;  // empty for a remark
  std::size_t frames = 1;
};

Row row_of(const Frame& frame, bool all) {
  Row row{frame.function.empty() ? "??" : all ? frame.function : short_name(frame), place_of(frame)};
  if (all && !frame.module.empty() && frame.offset) {
    const std::string module = fmt::format("{}+{}", frame.module, hex(*frame.offset));
    row.place = frame.file.empty() ? module : fmt::format("{}:{}  {}", frame.file, frame.line, module);
  }
  if (frame.inlined) row.place += " (inlined)";
  if (!frame.note.empty()) row.place += fmt::format(" ({})", frame.note);
  if (frame.note.starts_with("no names") && !frame.build_id.empty()) row.place += " build id " + frame.build_id;
  return row;
}

std::vector<Row> folded_rows(const std::vector<Frame>& frames) {
  std::vector<Row> rows;
  for (std::size_t at = 0; at < frames.size();) {
    const Repetition repetition = repetition_at(frames, at);
    if (repetition.times >= 3) {
      for (std::size_t i = 0; i < repetition.length; i++) rows.push_back(row_of(frames[at + i], false));
      const std::size_t rest = repetition.length * (repetition.times - 1);
      const std::string which =
          repetition.length == 1 ? "this frame repeats" : fmt::format("these {} frames repeat", repetition.length);
      rows.push_back({fmt::format("... {} {} more times", which, repetition.times - 1), "", rest});
      at += repetition.length + rest;
      continue;
    }
    // A run of nameless frames in one stripped file says no more than its first.
    std::size_t run = 1;
    const auto nameless = [&](const Frame& f) {
      return f.function.empty() && f.note.empty() && f.module == frames[at].module;
    };
    while (at > 0 && nameless(frames[at]) && at + run < frames.size() && nameless(frames[at + run])) run++;
    rows.push_back(row_of(frames[at], false));
    if (run > 1) rows.back() = {fmt::format("?? ({} frames)", run), frames[at].module, run};
    at += run;
  }
  return rows;
}

std::string activity_of(const ThreadView& view) {
  if (view.crashed) return "crashed";
  if (view.own_fault != nullptr) {
    const std::string at = view.own_fault->address ? " at " + hex(*view.own_fault->address) : "";
    return fmt::format("{} {}{}", view.own_fault->handled ? "in its handler for" : "took",
                       signal_name(view.own_fault->signal), at);
  }
  if (view.snapshot == nullptr) return "not captured";
  if (view.snapshot->moment == Moment::descriptor_loss) return "receiving";
  const std::string& state = view.snapshot->state;
  if (state == "running" || !view.snapshot->syscall) return state == "sleeping" ? "waiting" : state;
  return fmt::format("{} in {}", state == "sleeping" ? "waiting" : state, view.snapshot->syscall->name);
}

struct Group {
  std::string activity;
  std::vector<const ThreadView*> threads;
};

std::vector<Group> group_by_stack(const std::vector<ThreadView>& views) {
  std::vector<Group> groups;
  std::map<std::pair<std::string, std::vector<Address>>, std::size_t> index;
  for (const ThreadView& view : views) {
    std::pair<std::string, std::vector<Address>> key{activity_of(view), {}};
    if (view.stack != nullptr) {
      for (const Frame& frame : view.stack->frames) key.second.push_back(frame.address);
    }
    const auto [entry, added] = index.try_emplace(key, groups.size());
    if (added) groups.push_back({key.first, {}});
    groups[entry->second].threads.push_back(&view);
  }
  // A thread that was doing something says more than one that was waiting.
  std::ranges::stable_partition(groups, [](const Group& group) { return !group.activity.starts_with("waiting"); });
  return groups;
}

std::string origin_of(const Timeline& timeline, const Thread& thread, Time time) {
  const std::string age = format_duration(time - thread.origin.started);
  if (thread.origin.older_than_trace) return fmt::format("started {} earlier, before the trace", age);
  return fmt::format("started {} earlier by {}{}", age, thread.origin.creator,
                     from_site(timeline, thread.origin.stack));
}

std::string heading_of(const Group& group, bool all) {
  const Thread& first = *group.threads.front()->thread;
  if (group.threads.size() == 1) return fmt::format("Thread {} {}: {}", first.tid, first.name, group.activity);
  std::vector<std::string> members;
  for (const ThreadView* view : group.threads) {
    if (!all && members.size() == 3) {
      members.emplace_back("...");
      break;
    }
    members.push_back(fmt::format("{} {}", view->thread->tid, view->thread->name));
  }
  return fmt::format("{} threads ({}): {}", group.threads.size(), fmt::join(members, ", "), group.activity);
}

}  // namespace

void write_stack(Page& page, const Stack& stack, std::size_t most_lines) {
  std::vector<Row> rows;
  if (page.shows_all()) {
    for (const Frame& frame : stack.frames) rows.push_back(row_of(frame, true));
  } else {
    rows = folded_rows(stack.frames);
  }
  std::size_t hidden = 0;
  if (!page.shows_all() && rows.size() > most_lines + 1) {
    for (; rows.size() > most_lines; rows.pop_back()) hidden += rows.back().frames;
  }
  std::size_t width = 32;
  for (const Row& row : rows) {
    if (!row.place.empty() && row.name.size() <= 72) width = std::max(width, row.name.size());
  }
  for (const Row& row : rows)
    page.line(fmt::format("  {:<{}}  {}", row.name, width, row.place), row.place.empty() ? Style::quiet : Style::plain);
  if (hidden > 0) {
    page.line(fmt::format("  ... {} more frames", hidden), Style::quiet);
  } else if (!stack.cut.empty()) {
    page.line("  ... cut: " + stack.cut, Style::quiet);
  }
}

void write_threads(Page& page, const Timeline& timeline, const std::vector<ThreadView>& threads, Time time) {
  std::size_t shown = 0;
  std::map<std::string, std::size_t> hidden;
  for (const Group& group : group_by_stack(threads)) {
    if (!page.shows_all() && shown++ >= most_groups) {
      hidden[group.activity] += group.threads.size();
      continue;
    }
    const ThreadView& first = *group.threads.front();
    std::string heading = heading_of(group, page.shows_all());
    const bool is_main = timeline.process(Pid{number(first.thread->tid)}, time) != nullptr;
    if (group.threads.size() == 1 && !is_main) heading += "; " + origin_of(timeline, *first.thread, time);
    page.paragraph("", heading, Style::heading);
    if (first.stack_delay) {
      page.line(fmt::format("  (stack as of {} after the fault)", format_duration(*first.stack_delay)), Style::quiet);
    }
    if (first.stack != nullptr)
      write_stack(page, *first.stack, first.crashed || threads.size() == 1 ? crashed_lines : sibling_lines);
  }
  for (const auto& [activity, count] : hidden) {
    page.line(fmt::format("{} more {}: {}", count, count == 1 ? "thread" : "threads", activity), Style::quiet);
  }
}

}  // namespace tracegpu
