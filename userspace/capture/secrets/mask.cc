#include "capture/secrets/mask.h"

#include "capture/secrets/assignments.h"
#include "capture/secrets/operands.h"
#include "capture/secrets/shapes.h"

namespace tracegpu {
namespace {

std::string with_spans_masked(std::string_view text, secrets::Source source, secrets::Spans spans) {
  secrets::find_shapes(text, spans);
  secrets::find_assignments(text, source, spans);
  if (spans.empty()) return std::string(text);
  std::vector<bool> hidden(text.size());
  for (const auto& [start, end] : spans) {
    for (std::size_t at = start; at < end; at++) hidden[at] = true;
  }
  std::string masked;
  for (std::size_t at = 0; at < text.size(); at++) {
    if (!hidden[at]) {
      masked += text[at];
    } else if (at == 0 || !hidden[at - 1]) {
      masked += "***";
    }
  }
  return masked;
}

// As "-c" and "-lc" do for a shell, and "--wrap" for sbatch.
bool introduces_a_script(std::string_view option) {
  return option == "--wrap" || (option.starts_with('-') && option.size() <= 4 && option.ends_with('c'));
}

}  // namespace

std::string with_secrets_masked(std::string_view text) {
  secrets::Spans spans;
  secrets::Operands().find_in_text(text, spans);
  return with_spans_masked(text, secrets::Source::message, std::move(spans));
}

std::string_view without_cut_word(std::string_view text) {
  constexpr std::size_t longest_dropped = 128;
  const std::size_t word = text.find_last_of(std::string_view(" \t\r\n\0", 5)) + 1;
  return text.size() - word > longest_dropped ? text : text.substr(0, word);
}

std::vector<std::string> with_secrets_masked(const std::vector<std::string_view>& arguments) {
  std::vector<std::string> masked;
  secrets::Operands operands;
  std::string_view previous;
  for (const std::string_view argument : arguments) {
    secrets::Spans spans;
    operands.find_in_argument(argument, spans);
    const auto source = introduces_a_script(previous) ? secrets::Source::script : secrets::Source::argument;
    masked.push_back(with_spans_masked(argument, source, std::move(spans)));
    previous = argument;
  }
  return masked;
}

}  // namespace tracegpu
