#include "diagnose/known_failures.h"

#include <algorithm>

#include "base/text.h"

namespace tracegpu {
namespace {

bool has_frame(const IncidentView& view, const std::vector<std::string>& patterns) {
  const Stack* stack = view.crashed_stack();
  return stack != nullptr && std::ranges::any_of(stack->frames, [&](const Frame& frame) {
           return matches_any(frame.function, patterns) || matches_any(frame.module, patterns);
         });
}

// Where no runtime has vouched for the last words, any of the texts that were found may be the message.
std::vector<LastWords> candidates_of(const IncidentView& view) {
  std::vector<LastWords> candidates;
  if (view.last_words) candidates.push_back(*view.last_words);
  const AbortTexts* texts = abort_texts_of(view.incident);
  if (texts == nullptr || (view.last_words && view.last_words->are_certain())) return candidates;
  if (!texts->printed.empty()) candidates.push_back({WordsSource::printed, {}, texts->printed});
  for (const std::string& text : texts->nearby) candidates.push_back({WordsSource::stack, {}, text});
  return candidates;
}

std::optional<KnownMatch> match_row(const KnownFailure& row, const IncidentView& view, bool aborted,
                                    const std::vector<LastWords>& candidates) {
  if (row.signal != 0 ? row.signal != view.incident.signal() : !aborted && candidates.empty()) return std::nullopt;
  if (!row.frames.empty() && !has_frame(view, row.frames)) return std::nullopt;
  if (row.exception.empty() && row.text.empty()) return KnownMatch{&row, row.confidence, view.last_words};
  for (const LastWords& words : candidates) {
    if (!row.exception.empty() && !matches_any(words.type, row.exception)) continue;
    if (!row.text.empty() && !matches_any(words.text, row.text)) continue;
    // Text that was only found nearby may be an old warning, unless the stack shows who is aborting.
    const bool is_loose = words.source == WordsSource::printed || words.source == WordsSource::stack;
    const Confidence most = words.are_certain()              ? Confidence::observed
                            : is_loose && row.frames.empty() ? Confidence::possible
                                                             : Confidence::likely;
    return KnownMatch{&row, std::max(row.confidence, most), words};
  }
  return std::nullopt;
}

}  // namespace

std::optional<KnownMatch> find_known_failure(const IncidentView& view, bool aborted) {
  if (!view.incident.is<Crash>() && !view.incident.is<Exception>() && !view.incident.is<FailedExit>())
    return std::nullopt;
  const std::vector<LastWords> candidates = candidates_of(view);
  std::optional<KnownMatch> guess;
  for (const KnownFailure& row : knowledge().failures) {
    auto match = match_row(row, view, aborted, candidates);
    if (match && match->confidence != Confidence::possible) return match;
    if (!guess) guess = std::move(match);
  }
  return guess;
}

}  // namespace tracegpu
