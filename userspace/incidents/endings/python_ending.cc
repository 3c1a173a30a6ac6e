#include "incidents/endings/python_ending.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/text.h"

namespace tracegpu {
namespace {

using namespace std::chrono_literals;

// A large job takes this long to run its exit handlers and free its memory.
constexpr Duration shutdown_time = 60s;

bool is_system_exit(const PythonException& exception) { return exception.type == "SystemExit"; }

// A handler can go on to do the job's whole work, as in `except FileNotFoundError: train_from_scratch()`. An exit from
// deep in that work is not the exception's doing.
bool is_exit_of_its_handler(const Stack& exit_call, const PythonException& handled) {
  if (handled.traceback.frames.empty() || handled.type == "KeyboardInterrupt") return true;
  const Frame& handler = handled.traceback.frames.back();
  // A library's handler, such as the one at the bottom of a thread, runs hooks and clean-up, and not the job's work.
  if (users_line({&handler, 1}) == nullptr || exit_call.frames.empty()) return true;
  const auto is_handler = [&](const Frame& f) { return f.function == handler.function && f.file == handler.file; };
  const auto above = std::ranges::find_if(exit_call.frames, is_handler);
  // It is what the handler itself called that shows whether it gave up.
  return above == exit_call.frames.begin() || (above != exit_call.frames.end() && std::prev(above)->is(Role::gives_up));
}

std::optional<PythonEnding> as_exit_call(const ExceptionSeen& seen) {
  PythonEnding ending{.seen = &seen, .chain = seen.chain, .exit_call = &seen.stack};
  if (seen.occasion == Occasion::uncaught && !seen.chain.empty() && is_system_exit(seen.chain[0])) {
    ending.exit_call = &seen.chain[0].traceback;
    if (!parse_integer<int>(seen.chain[0].text)) ending.message = seen.chain[0].text;
  } else if (seen.occasion != Occasion::exit_call) {
    return std::nullopt;
  }
  while (!ending.chain.empty() && is_system_exit(ending.chain[0])) ending.chain = ending.chain.subspan(1);
  if (!ending.chain.empty() && !is_exit_of_its_handler(*ending.exit_call, ending.chain[0]))
    ending.left_behind = std::exchange(ending.chain, {}).data();
  const auto& callers = ending.exit_call->frames;
  return !callers.empty() && callers.front().is(Role::relays_exit) ? std::nullopt : std::optional(ending);
}

// An extension can print an exception and carry on, but then Python frames are still on the stack.
bool reached_the_top(const ExceptionSeen& seen) {
  if (seen.chain.empty() || is_system_exit(seen.chain[0])) return false;
  return ended_child(seen) || (seen.occasion == Occasion::uncaught && seen.stack.frames.empty());
}

// A line such as `  File "/x/train.py", line 7, in step`.
std::optional<Frame> frame_in(std::string_view line) {
  constexpr std::string_view start = "File \"", middle = "\", line ", end = ", in ";
  const std::size_t file = line.find(start), number = line.find(middle), function = line.rfind(end);
  if (function == std::string_view::npos || file >= number || number >= function) return std::nullopt;
  const auto between = [&](std::size_t from, std::size_t to) { return line.substr(from, to - std::min(from, to)); };
  return Frame{.function = std::string(line.substr(function + end.size())),
               .file = std::string(between(file + start.size(), number)),
               .line = parse_integer<int>(between(number + middle.size(), function)).value_or(0),
               .kind = FrameKind::python};
}

}  // namespace

std::optional<PythonEnding> python_ending_of(const Process& process, Time end) {
  // A process that is stuck in its shutdown goes on until it is killed.
  const bool may_be_stuck = process.program.rank && (!process.exit || process.fatal_signal() != 0);
  std::optional<PythonEnding> exit_call;
  for (auto seen = process.exceptions.rbegin(); seen != process.exceptions.rend(); ++seen) {
    const bool is_recent = end - seen->time < shutdown_time;
    if (reached_the_top(*seen) && (is_recent || may_be_stuck)) return PythonEnding{&*seen, seen->chain};
    if (!exit_call && is_recent) exit_call = as_exit_call(*seen);
  }
  return exit_call;
}

std::vector<Frame> quoted_traceback(std::span<const PythonException> chain) {
  for (const PythonException& exception : chain) {
    const std::size_t start = exception.text.rfind("Traceback (most recent call last)");
    if (start == std::string::npos) continue;
    std::vector<Frame> frames;
    for (const std::string_view line : split(std::string_view(exception.text).substr(start), '\n')) {
      if (auto frame = frame_in(line)) frames.insert(frames.begin(), std::move(*frame));
    }
    if (!frames.empty()) return frames;
  }
  return {};
}

bool quotes(std::span<const PythonException> chain, const PythonException& exception) {
  constexpr std::size_t enough = 80;
  // Python prints a class with its module, and a class of an extension has that in its name already.
  const std::string line = describe(exception).substr(exception.type.rfind('.') + 1, exception.type.size() + enough);
  return std::ranges::any_of(chain, [&](const PythonException& each) { return each.text.find(line) != line.npos; });
}

std::optional<PassedError> find_passed_error(const Timeline& timeline, const Process& receiver,
                                             std::span<const PythonException> chain, Time time) {
  // A loader works many batches ahead.
  constexpr Duration in_queue = 10min;
  const std::vector<Frame> quoted = quoted_traceback(chain);
  if (quoted.empty()) return std::nullopt;
  const auto is_it = [&](const ExceptionSeen& seen) {
    if (seen.chain.empty() || seen.time > time || time - seen.time > in_queue) return false;
    const PythonException& raised = seen.chain[0];
    const bool is_copy =
        seen.occasion == Occasion::pickled && raised.type == chain[0].type && raised.text == chain[0].text;
    const auto& frames = raised.traceback.frames;
    const bool same_place = frames.empty() || (frames[0].file == quoted[0].file && frames[0].line == quoted[0].line);
    return same_place && (is_copy || quotes(chain, raised));
  };
  std::optional<PassedError> first;
  for (std::vector<const Process*> below = timeline.children_of(receiver); !below.empty();) {
    const Process& worker = *below.back();
    below.pop_back();
    if (timeline.parent_of(worker) != nullptr)
      std::ranges::copy(timeline.children_of(worker), std::back_inserter(below));
    const auto seen = std::ranges::find_if(worker.exceptions, is_it);
    if (seen != worker.exceptions.end() && (!first || seen->time < first->seen->time)) first = {&worker, &*seen};
  }
  return first;
}

}  // namespace tracegpu
