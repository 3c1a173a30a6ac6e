#include "incidents/last_words.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace tracegpu {
namespace {

// Null if the stack does not show it.
const Frame* caller_of_abort(const std::vector<Frame>& frames) {
  const Frame* call = find_frame(frames, Role::aborts);
  return call != nullptr && call != &frames.back() ? call + 1 : nullptr;
}

// glibc's message stays in memory after an abort that the process survived, and passes to its children.
bool glibc_aborted(const Frame* caller) {
  return caller == nullptr || caller->is(Role::c_library) || caller->function.starts_with("__assert") ||
         caller->function.starts_with("__libc_");
}

bool is_a_format(std::string_view text) { return is_known_as(Role::format, text); }

// The nearest that sounds like a failure, or else the nearest. A format says less than what was made from it.
std::string best_nearby(const AbortTexts& texts) {
  const auto rank = [](const std::string& text) { return std::pair(!sounds_like_a_failure(text), is_a_format(text)); };
  const auto best = std::ranges::min_element(texts.nearby, {}, rank);
  return best != texts.nearby.end() ? *best : std::string();
}

// Rust's runtime passes these two with no plain length, so their text runs on into the next constant.
std::string panic_message(const std::string& text) {
  for (const char* own : {"panic in a function that cannot unwind", "panic in a destructor during cleanup"}) {
    if (text.starts_with(own)) return own;
  }
  return text;
}

std::optional<LastWords> words_of_a_library(const AbortTexts& texts, const Frame* caller) {
  const std::string nearby = best_nearby(texts);
  const bool nearby_is_better = sounds_like_a_failure(nearby) && !is_a_format(nearby);
  if (sounds_like_a_failure(texts.printed)) return LastWords{WordsSource::printed, {}, texts.printed};
  if (!texts.exception_type.empty())
    return LastWords{WordsSource::handled_exception, texts.exception_type, texts.exception_text};
  if (!texts.printed.empty() && !nearby_is_better) return LastWords{WordsSource::printed, {}, texts.printed};
  // os.abort() has no message, and the interpreter's frames are full of other text.
  if (nearby.empty() || (caller != nullptr && caller->is(Role::interpreter))) return std::nullopt;
  // A buffer of numbers that is left on the stack says nothing.
  if (stable_words(nearby).empty()) return std::nullopt;
  return LastWords{WordsSource::stack, {}, nearby};
}

}  // namespace

std::string_view source_name(WordsSource source) {
  constexpr std::string_view names[] = {"glibc",  "exception", "handled-exception", "python",  "rust",
                                        "stderr", "stack",     "python-exception",  "sys-exit"};
  return names[static_cast<std::size_t>(source)];
}

std::string LastWords::stable_part() const {
  const bool is_loose = source == WordsSource::printed || source == WordsSource::stack;
  return is_loose && !sounds_like_a_failure(text) ? std::string() : type + stable_words(text);
}

const AbortTexts* abort_texts_of(const Incident& incident) {
  const Fault* fault = incident.fault();
  const auto& all = incident.process->abort_texts;
  if (incident.is<FailedExit>()) return !all.empty() && all.back().signal == 0 ? &all.back() : nullptr;
  if (fault == nullptr || incident.thread == nullptr) return nullptr;
  // The texts and the fault are taken by two programs on one hook, in either order.
  const AbortTexts* nearest = nullptr;
  Duration distance = std::chrono::seconds(1);
  for (const AbortTexts& texts : all) {
    const Duration apart = std::chrono::abs(texts.time - fault->time);
    if (texts.tid != incident.thread->tid || texts.signal != fault->signal || apart >= distance) continue;
    nearest = &texts;
    distance = apart;
  }
  return nearest;
}

std::optional<LastWords> last_words_of(const Incident& incident, const Stack* stack) {
  if (const auto* raised = std::get_if<Exception>(&incident.what))
    return LastWords{WordsSource::python_exception, raised->chain[0].type, raised->chain[0].text};
  if (const auto* exit = std::get_if<FailedExit>(&incident.what); exit != nullptr && exit->python_call != nullptr) {
    if (exit->message.empty()) return std::nullopt;
    return LastWords{WordsSource::exit_message, {}, std::string(exit->message)};
  }
  const AbortTexts* texts = abort_texts_of(incident);
  if (texts == nullptr) return std::nullopt;
  static const std::vector<Frame> no_frames;
  const std::vector<Frame>& frames = stack != nullptr ? stack->frames : no_frames;
  const auto passes_through = [&](Role role) { return find_frame(frames, role) != nullptr; };
  const Frame* caller = caller_of_abort(frames);
  if (!texts->libc_message.empty() && glibc_aborted(caller))
    return LastWords{WordsSource::glibc, {}, texts->libc_message};
  if (!texts->exception_type.empty() && passes_through(Role::terminates))
    return LastWords{WordsSource::exception, texts->exception_type, texts->exception_text};
  if (passes_through(Role::python_fatal_format) && !texts->printed.empty())
    return LastWords{WordsSource::python, {}, texts->printed};
  // Both runtimes hold their message in the frames that are closest to the abort.
  if (!texts->nearby.empty() && passes_through(Role::python_fatal_error))
    return LastWords{WordsSource::python, {}, texts->nearby.front()};
  if (!texts->nearby.empty() && passes_through(Role::rust_panic))
    return LastWords{WordsSource::rust, {}, panic_message(texts->nearby.front())};
  return words_of_a_library(*texts, caller);
}

bool sounds_like_a_failure(std::string_view text) { return is_known_as(Role::trouble, text); }

std::string stable_words(std::string_view text) {
  constexpr std::size_t enough = 240;
  std::string stable;
  for (const std::string_view word : split(text.substr(0, text.find('\n')), ' ')) {
    const bool varies = word.find_first_of("0123456789/\"") != word.npos || word.starts_with('\'');
    if (!varies && !word.empty() && stable.size() < enough) stable.append(" ").append(word);
  }
  return stable;
}

std::string excerpt_of(std::string_view text) {
  constexpr std::size_t fits = 320;
  return shortened(text.substr(0, text.find_first_of("\r\n")), fits);
}

}  // namespace tracegpu
