#include "diagnose/abort_evidence.h"

#include <fmt/format.h>

#include <set>
#include "diagnose/exception_evidence.h"

namespace tracegpu {
namespace {

bool is_abort_machinery(const Frame& frame) {
  if (frame.kind == FrameKind::python) return frame.file.empty();
  return is_runtime(frame) || frame.is(Role::interpreter) || frame.is(Role::abort_machinery);
}

const char* how_it_began(const std::optional<LastWords>& words, const std::vector<Frame>& frames) {
  if (!words || words->source != WordsSource::exception) return "It gave up in";
  const auto has = [&](std::string_view name) { return std::ranges::count(frames, name, &Frame::function) > 0; };
  if (has("std::rethrow_exception") || has("__cxa_rethrow")) return "It was rethrown in";
  // On its way to a noexcept function, an exception unwinds the frames that threw it.
  return has("__cxa_throw") ? "It was thrown in" : "It was thrown in or below";
}

}  // namespace

std::string quote(const LastWords& words) {
  const std::string text = words.text.empty() ? "" : fmt::format("\"{}\"", excerpt_of(words.text));
  return words.type + (words.type.empty() || text.empty() ? "" : ": ") + text;
}

std::string sentence_about(const LastWords& words) {
  switch (words.source) {
    case WordsSource::glibc:
      return fmt::format("glibc aborted with {}.", quote(words));
    case WordsSource::exception:
      return fmt::format("Nothing caught {}.", quote(words));
    case WordsSource::handled_exception:
      return fmt::format("It gave up while it was handling {}.", quote(words));
    case WordsSource::python:
      return fmt::format("Python's fatal error was {}.", quote(words));
    case WordsSource::rust:
      return fmt::format("Rust panicked with {}.", quote(words));
    case WordsSource::printed:
      return fmt::format("The thread had printed {}.", quote(words));
    case WordsSource::python_exception:
      return fmt::format("The exception was {}.", quote(words));
    case WordsSource::exit_message:
      return fmt::format("It exited with the message {}.", quote(words));
    case WordsSource::stack:
      break;
  }
  return fmt::format("Its innermost frames held the text {}.", quote(words));
}

bool tells_of_heap_damage(const LastWords& words) {
  return words.source == WordsSource::glibc && is_known_as(Role::heap_damage, words.text);
}

std::string callers_of_abort(const Case& it) {
  constexpr std::size_t innermost = 3, most = 6;
  std::vector<std::string> callers;
  std::set<std::string> modules;
  for (const Frame& frame : it.frames) {
    if (is_abort_machinery(frame)) continue;
    const bool is_users_python = frame.kind == FrameKind::python && !is_framework(frame);
    // Beyond the innermost few, the way into each library tells which code is the user's.
    const bool is_new = frame.kind == FrameKind::native && modules.insert(frame.module).second;
    const bool is_near = callers.size() < innermost && !frame.function.empty();
    if (is_users_python || is_near || (is_new && callers.size() < most)) callers.push_back(describe(frame));
    if (is_users_python) break;
  }
  return fmt::format("{}", fmt::join(callers, ", under "));
}

std::string library_being_loaded(const Case& it) {
  const auto linker = std::ranges::find_if(it.frames, [](const Frame& frame) { return frame.is(Role::linker); });
  if (linker == it.frames.begin() || linker == it.frames.end() || is_runtime(linker[-1])) return {};
  // The dynamic linker calls into a library to unload it, too.
  const bool unloads = std::any_of(linker, it.frames.end(), [](const Frame& frame) {
    return is_runtime(frame) && (frame.function == "exit" || frame.function.ends_with("dlclose"));
  });
  return unloads ? std::string() : linker[-1].module;
}

const MemoryRequest* last_request(const Case& it) {
  const auto& limits = it.process.limits;
  if (!limits || !limits->request || it.incident.thread == nullptr) return nullptr;
  const MemoryRequest& request = *limits->request;
  const bool is_recent = request.time <= it.incident.time && it.incident.time - request.time < 1s;
  return is_recent && request.tid == it.incident.thread->tid ? &request : nullptr;
}

std::vector<Evidence> surroundings_of(const Case& it, const std::optional<LastWords>& words) {
  if (it.incident.is<Exception>()) return story_of_exception(it);
  if (it.incident.is<FailedExit>()) return story_of_exit(it);
  std::vector<Evidence> evidence;
  if (const std::string callers = callers_of_abort(it); !callers.empty())
    evidence.emplace_back(
        fmt::format("{} {}.", it.aborted() ? how_it_began(words, it.frames) : "It failed in", callers));
  if (const std::string library = library_being_loaded(it); !library.empty())
    evidence.emplace_back(fmt::format("{} was being loaded, and this ran in its initializer.", library));

  const AbortTexts* texts = abort_texts_of(it.incident);
  if (texts == nullptr || !words || words->are_certain()) return evidence;
  if (!texts->exception_type.empty() && words->type.empty())
    evidence.emplace_back(
        sentence_about({WordsSource::handled_exception, texts->exception_type, texts->exception_text}));
  // The choice among loose texts is a guess, so the runner-up is shown too.
  const bool is_loose = words->source == WordsSource::printed || words->source == WordsSource::stack;
  const auto other = std::ranges::find_if(texts->nearby, [&](const std::string& text) {
    return sounds_like_a_failure(text) && text.find('%') == std::string::npos &&
           words->text.find(excerpt_of(text)) == text.npos && text.find(words->text) == text.npos;
  });
  if (is_loose && other != texts->nearby.end())
    evidence.emplace_back(fmt::format("Its stack also held \"{}\".", excerpt_of(*other)));
  return evidence;
}

Finding finding_of(const Case& it, const KnownMatch& match) {
  const KnownFailure& row = *match.row;
  Finding finding{.id = row.id,
                  .confidence = match.confidence,
                  .summary = row.cause,
                  .evidence = surroundings_of(it, match.words),
                  .advice = row.fix,
                  .explains = {"last-words", "heap-corruption", "failed-exit"},
                  .symptom = row.symptom,
                  .blame = row.blame,
                  .action = row.action};
  if (match.words) finding.evidence.insert(finding.evidence.begin(), sentence_about(*match.words));
  const MemoryRequest* request = last_request(it);
  if (row.short_of == Resource::memory && request != nullptr) {
    finding.evidence.emplace_back(
        fmt::format("It had just asked the kernel for {}, on a host with {} of memory and swap.",
                    format_size(request->size), format_size(it.process.limits->host_memory)));
  }
  return finding;
}

void add_last_words(const Case& it, Finding& leading) {
  if (!it.last_words || leading.id == "python-exception") return;
  const auto quotes = [](const LastWords& words, const std::string& text) {
    return text.find(quote(words)) != std::string::npos;
  };
  const bool has_them = quotes(*it.last_words, leading.summary) || (it.known && it.known->row->id == leading.id) ||
                        std::ranges::any_of(leading.evidence, [&](const Evidence& evidence) {
                          return quotes(*it.last_words, evidence.text);
                        });
  if (!has_them) leading.evidence.emplace_back(sentence_about(*it.last_words));
}

}  // namespace tracegpu
