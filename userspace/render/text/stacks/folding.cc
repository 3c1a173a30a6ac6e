#include "render/text/stacks/folding.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"

namespace tracegpu {
namespace {

using Rows = std::vector<StackRow>;

bool is_python(const StackRow& row) { return row.source >= StackRow::framework; }

StackRow::Source source_of(const Frame& frame) {
  if (frame.kind == FrameKind::python) return is_framework(frame) ? StackRow::framework : StackRow::own_python;
  if (frame.kind == FrameKind::interpreter) return StackRow::interpreter;
  if (is_runtime(frame) || frame.function == "_start" || frame.is(Role::interpreter)) return StackRow::runtime;
  const bool is_users = frame.line > 0 && !frame.is(Role::installed) && !frame.is(Role::gpu_driver);
  return is_users ? StackRow::own_native : StackRow::library;
}

StackRow row_of(const Frame& frame, bool all) {
  if (frame.kind == FrameKind::python && frame.function.empty() && frame.file.empty())
    return {"... " + frame.note, "", 1, StackRow::own_python};
  StackRow row{frame.function.empty() ? "??"
               : all                  ? frame.function
                                      : short_name(frame),
               place_of(frame), 1, source_of(frame), &frame};
  if (all && frame.line > 0) row.place = fmt::format("{}:{}", frame.file, frame.line);
  if (all && frame.offset)
    row.place = fmt::format("{}{}+{}", frame.line > 0 ? row.place + "  " : "", frame.module, hex(*frame.offset));
  if (all && frame.offset_kind == OffsetKind::file) row.place += " (file offset)";
  if (frame.inlined) row.place += " (inlined)";
  if (!frame.note.empty()) row.place += fmt::format(" ({})", frame.note);
  return row;
}

Rows rows_with_repeats_folded(const Stack& stack) {
  // A recursion in Python repeats the interpreter's frames too, and those are never counted.
  std::vector<Frame> frames;
  std::vector<const Frame*> originals;
  const Frame* inner = nullptr;
  for (auto frame = stack.frames.begin(); frame != stack.frames.end(); ++frame) {
    const auto is_other = [](const Frame& each) { return each.kind != FrameKind::interpreter; };
    if (is_other(*frame)) {
      inner = &*frame;
    } else if (inner != nullptr && inner->kind == FrameKind::python) {
      // Between two Python frames they are only how the one calls the other.
      const auto outer = std::find_if(frame, stack.frames.end(), is_other);
      if (outer == stack.frames.end() || outer->kind == FrameKind::python) continue;
    }
    frames.push_back(*frame);
    originals.push_back(&*frame);
  }

  Rows rows;
  for (std::size_t at = 0; at < frames.size();) {
    const Repetition repetition = repetition_at(frames, at);
    if (repetition.times >= 3) {
      for (std::size_t i = 0; i < repetition.length; i++) rows.push_back(row_of(*originals[at + i], false));
      const std::size_t rest = repetition.length * (repetition.times - 1);
      const std::string which =
          repetition.length == 1 ? "this frame repeats" : fmt::format("these {} frames repeat", repetition.length);
      rows.push_back({fmt::format("... {} {} more times", which, repetition.times - 1), "", rest, rows.back().source});
      at += repetition.length + rest;
      continue;
    }
    // A run of nameless frames in one stripped file says no more than its first.
    std::size_t run = 1;
    const auto nameless = [&](const Frame& f) {
      return f.function.empty() && f.note.empty() && f.module == frames[at].module;
    };
    while (at > 0 && nameless(frames[at]) && at + run < frames.size() && nameless(frames[at + run])) run++;
    StackRow& row = rows.emplace_back(row_of(*originals[at], false));
    if (run > 1) row = {fmt::format("?? ({} frames)", run), frames[at].module, run, row.source, row.frame};
    at += run;
  }
  return rows;
}

// What lies outside the outermost Python frame only started the interpreter, unless the user's program embeds it.
void drop_start_of_python(Rows& rows) {
  const auto outside = std::find_if(rows.rbegin(), rows.rend(), is_python).base();
  const bool embeds = std::any_of(outside, rows.end(), [](const StackRow& row) { return row.is_own(); });
  if (outside != rows.begin() && !embeds) rows.erase(outside, rows.end());
}

std::set<std::size_t> essential_rows(const Rows& rows, const Stack& stack, std::string_view cited) {
  std::set<std::size_t> essential{0};
  const auto first = [&](auto test) {
    return static_cast<std::size_t>(std::ranges::find_if(rows, test) - rows.begin());
  };
  const std::size_t caller = first([](const StackRow& row) { return row.source > StackRow::runtime; });
  const std::size_t python = first(is_python);
  essential.insert({caller, python});
  // The runtime's function that was called, such as free. In the interpreter's own code, it is the one that called it.
  const std::size_t beyond_runtime = first([](const StackRow& row) { return row.source != StackRow::runtime; });
  essential.insert(beyond_runtime - std::min<std::size_t>(beyond_runtime, 1));
  if (beyond_runtime < rows.size() && !rows[beyond_runtime].name.starts_with("??")) essential.insert(beyond_runtime);
  for (const Frame* own : {users_native_line(stack), users_line(stack.frames)})
    essential.insert(first([&](const StackRow& row) { return own != nullptr && row.frame == own; }));
  // An extension with no debug information is known by being the library that Python called.
  for (std::size_t at = python < rows.size() ? python : 0; at-- > 0;) {
    if (rows[at].source <= StackRow::runtime || rows[at].frame == nullptr) continue;
    const std::string& module = rows[at].frame->module;
    essential.insert(first([&](const StackRow& row) {
      return row.source > StackRow::runtime && row.frame != nullptr && row.frame->module == module;
    }));
    break;
  }
  std::set<std::string> named;
  for (std::size_t at = 0; at < rows.size() && !cited.empty(); at++) {
    const std::string name = rows[at].frame != nullptr ? describe(*rows[at].frame) : "";
    if (!name.empty() && cited.find(name) != std::string_view::npos && named.insert(name).second) essential.insert(at);
  }
  essential.erase(rows.size());
  return essential;
}

std::vector<bool> choose_rows(const Rows& rows, const std::set<std::size_t>& essential, std::size_t most) {
  const std::size_t python = std::ranges::find_if(rows, is_python) - rows.begin();
  const bool has_python = python < rows.size();
  const std::size_t own_python = std::ranges::find(rows, StackRow::own_python, &StackRow::source) - rows.begin();
  enum Worth { users, called_by_them, of_runtime, none };
  const auto worth = [&](std::size_t at) {
    const StackRow& row = rows[at];
    if (row.source == StackRow::own_python || row.source == StackRow::own_native) return users;
    if (has_python && at > own_python)
      return rows[at - 1].source == StackRow::own_python && row.source > StackRow::runtime ? called_by_them : none;
    // The interpreter's frames say nothing that the Python ones do not, unless it is the interpreter that failed.
    if (row.source == StackRow::interpreter && has_python)
      return at < 3 && rows[0].source == StackRow::interpreter ? called_by_them : none;
    return row.source == StackRow::runtime ? of_runtime : called_by_them;
  };
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t at) { return std::pair(!essential.contains(at), worth(at)); });

  std::vector<bool> shown(rows.size());
  // Of a Python stack's rows, the native and library frames at its inner end get only a part.
  std::size_t count = 0, inner_count = 0;
  for (const std::size_t at : order) {
    const bool is_inner = has_python && at < own_python;
    const bool fits = count < most && (!is_inner || inner_count < most * 2 / 5);
    if (!essential.contains(at) && (!fits || worth(at) == none)) continue;
    shown[at] = true;
    count++;
    inner_count += is_inner ? 1 : 0;
  }
  // That frames repeat is said only after one of them.
  for (std::size_t at = 1; at < rows.size(); at++) {
    if (rows[at].frame == nullptr && rows[at].frames > 1) shown[at] = shown[at - 1];
  }
  return shown;
}

StackRow gap_for(std::span<const StackRow> hidden) {
  std::size_t frames = 0;
  for (const StackRow& row : hidden) frames += row.frames;
  const StackRow::Source highest = std::ranges::max(hidden, {}, &StackRow::source).source;
  const char* what = highest == StackRow::own_python    ? "more frame"
                     : highest == StackRow::framework   ? "library frame"
                     : highest == StackRow::interpreter ? "interpreter frame"
                                                        : "native frame";
  return {"... " + count_of(frames, what), "", frames};
}

}  // namespace

const Frame* users_native_line(const Stack& stack) {
  const auto own =
      std::ranges::find(stack.frames, StackRow::own_native, [&](const Frame& frame) { return source_of(frame); });
  return own != stack.frames.end() ? &*own : nullptr;
}

Stack from_the_cuda_call(Stack stack) {
  const auto entry = std::find_if(stack.frames.rbegin(), stack.frames.rend(),
                                  [](const Frame& frame) { return frame.is(Role::gpu_driver); });
  if (entry != stack.frames.rend()) stack.frames.erase(stack.frames.begin(), std::prev(entry.base()));
  return stack;
}

std::vector<StackRow> every_frame(const Stack& stack) {
  Rows rows;
  for (const Frame& frame : stack.frames) rows.push_back(row_of(frame, true));
  return rows;
}

std::vector<StackRow> folded_frames(const Stack& stack, std::size_t most, std::string_view cited) {
  Rows rows = rows_with_repeats_folded(stack);
  drop_start_of_python(rows);
  const std::vector<bool> shown = choose_rows(rows, essential_rows(rows, stack, cited), most);
  Rows folded;
  for (std::size_t at = 0; at < rows.size();) {
    std::size_t end = at + 1;
    while (!shown[at] && end < rows.size() && !shown[end]) end++;
    // A mark for one row would take as much room as the row.
    const bool is_kept =
        shown[at] || (end == at + 1 && rows[at].source != StackRow::interpreter && !rows[at].place.empty());
    folded.push_back(is_kept ? rows[at] : gap_for(std::span(rows).subspan(at, end - at)));
    at = end;
  }
  return folded;
}

}  // namespace tracegpu
