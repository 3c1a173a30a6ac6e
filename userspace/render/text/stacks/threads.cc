#include "render/text/stacks/threads.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "incidents/fault_site.h"
#include "phrases/waits.h"
#include "render/text/stacks/folding.h"
#include "render/text/stacks/stack.h"
#include "timeline/signals.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t crashed_lines = 16;
constexpr std::size_t sibling_lines = 7;
constexpr std::size_t most_groups = 4;

std::string native_activity_of(const ThreadView& view) {
  if (view.crashed) return std::string(view.failed_how);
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
  std::map<std::pair<std::string, std::vector<std::string>>, std::size_t> index;
  for (const ThreadView& view : views) {
    std::pair<std::string, std::vector<std::string>> key{activity_of(view), {}};
    if (view.stack != nullptr) {
      for (const Frame& frame : view.stack->frames)
        key.second.push_back(fmt::format("{}{}:{}", hex(frame.address), frame.file, frame.line));
    }
    const auto [entry, added] = index.try_emplace(key, groups.size());
    if (added) groups.push_back({key.first, {}});
    groups[entry->second].threads.push_back(&view);
  }
  // A thread that was doing something says more than one that was waiting. But where no thread failed, the question is
  // where the user's own code stood, and a library's thread that was woken by the kill says nothing of that.
  const bool any_failed = !views.empty() && views[0].crashed;
  std::ranges::stable_sort(groups, {}, [&](const Group& group) {
    const Stack* stack = group.threads.front()->stack;
    const bool is_users =
        stack != nullptr && (users_line(stack->frames) != nullptr || users_native_line(*stack) != nullptr);
    const bool is_first = group.threads.front() == views.data();
    return std::tuple(!any_failed && !is_users, !any_failed && !is_users && !is_first,
                      group.activity.starts_with("waiting"));
  });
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

std::string activity_of(const ThreadView& view) {
  const PythonState python = view.stack != nullptr ? view.stack->python.value_or(PythonState{}) : PythonState{};
  if (view.waiter != nullptr) return doing_of(*view.graph, *view.waiter) + (python.holds_gil ? "; holds the GIL" : "");
  if (python.waits_for_gil && !view.crashed) return "waiting for the GIL";
  return native_activity_of(view) + (python.holds_gil ? ", holds the GIL" : "");
}

void write_python_state(Page& page, const Process& process, const std::vector<ThreadView>& threads) {
  const PythonView python = view_python(process, threads);
  if (!python.why_no_frames.empty()) {
    page.paragraph("", fmt::format("Python ({}): no Python frames, because {}.", process.interpreter->version,
                                   python.why_no_frames));
  } else if (python.finalizing || python.collecting) {
    page.line(fmt::format("Python was {}.", python.finalizing ? "shutting down" : "collecting garbage"));
  }
}

std::vector<AlikeThreads> alike_threads(const std::vector<ThreadView>& threads) {
  std::vector<AlikeThreads> all;
  for (const Group& group : group_by_stack(threads)) {
    all.push_back({heading_of(group, false)});
    for (const ThreadView* view : group.threads) all.back().threads.push_back(*view);
  }
  return all;
}

void write_threads(Page& page, const Timeline& timeline, const std::vector<ThreadView>& threads, Time time,
                   std::string_view cited) {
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
      write_stack(page, *first.stack, first.crashed || threads.size() == 1 ? crashed_lines : sibling_lines, cited);
  }
  for (const auto& [activity, count] : hidden) {
    page.line(fmt::format("{} more {}: {}", count, count == 1 ? "thread" : "threads", activity), Style::quiet);
  }
}

}  // namespace tracegpu
