// The process aborted with a message that is no known failure. This is a symptom.
#include "diagnose/abort_evidence.h"
#include "diagnose/rule_list.h"

namespace tracegpu::rules {
namespace {

std::string summary_of_words(const LastWords& words) {
  switch (words.source) {
    case WordsSource::glibc:
      return "glibc aborted with " + quote(words);
    case WordsSource::exception:
      return "nothing caught " + quote(words);
    case WordsSource::handled_exception:
      return "it aborted while it was handling " + quote(words);
    case WordsSource::python:
      return "Python stopped with the fatal error " + quote(words);
    case WordsSource::rust:
      return "Rust code panicked with " + quote(words);
    case WordsSource::printed:
      return "it gave up, and the last message that its thread is known to have printed is " + quote(words);
    case WordsSource::python_exception:
    case WordsSource::exit_message:
    case WordsSource::stack:
      break;
  }
  return "it gave up, and its innermost frames held the text " + quote(words);
}

}  // namespace

Verdict last_words(const Case& it) {
  if (it.last_words && tells_of_heap_damage(*it.last_words)) return std::nullopt;
  if (it.known && it.known->row->symptom && it.known->confidence != Confidence::possible)
    return finding_of(it, *it.known);
  if (!it.last_words) return std::nullopt;
  const LastWords& words = *it.last_words;
  const bool is_loose = words.source == WordsSource::printed || words.source == WordsSource::stack;
  return Finding{.id = "last-words",
                 .summary = summary_of_words(words),
                 .evidence = surroundings_of(it, words),
                 .advice = is_loose ? "that text may be older than the failure, so compare it with the end of the "
                                      "job's stderr. Then see which condition makes that code fail."
                                    : "see which condition makes that code fail, and what input it was given.",
                 .symptom = true};
}

}  // namespace tracegpu::rules
