#include "capture/secrets/operands.h"

#include <utility>

#include "base/text.h"
#include "capture/secrets/assignments.h"

namespace tracegpu::secrets {
namespace {

constexpr std::size_t no_secret = std::string_view::npos;

}  // namespace

void Operands::follow_command(std::string_view word) {
  if (command_ != nullptr && words_seen_ < command_->words.size() && word == command_->words[words_seen_]) {
    words_seen_++;
    return;
  }
  const auto& commands = secret_table().commands;
  const std::string_view program = base_name(word);
  const auto row = std::ranges::find_if(commands, [&](const auto& each) { return each.words[0] == program; });
  if (row == commands.end() || word.find("://") != std::string_view::npos) return;
  command_ = &*row;
  words_seen_ = 1;
  options_seen_.clear();
}

std::size_t Operands::take_for_command(std::string_view word, bool is_argument) {
  if (command_ == nullptr || words_seen_ < command_->words.size()) return no_secret;
  if (command_->operands && !word.starts_with('-') && !word.starts_with('$') && word.find("://") == no_secret) {
    if (is_argument || !std::ranges::all_of(word, [](char c) { return is_lower(c) || c == '.'; })) return 0;
    command_ = nullptr;
    return no_secret;
  }
  for (const std::string& option : command_->options) {
    // Each counts once, because a command such as sshpass is followed by another, with options of its own.
    if (!word.starts_with(option) || std::ranges::count(options_seen_, option) > 0) continue;
    const std::string_view rest = word.substr(option.size());
    if ((option.size() > 2 || command_->apart) && !rest.empty() && !rest.starts_with('=')) continue;
    options_seen_.emplace_back(option);
    secret_follows_ = rest.empty() && !command_->joined;
    return rest.empty() ? no_secret : option.size() + (rest.starts_with('=') ? 1 : 0);
  }
  return no_secret;
}

std::size_t Operands::take(std::string_view word, bool is_argument) {
  const Name name = std::exchange(name_, {});
  const bool is_value = !word.starts_with("--");
  if (std::exchange(secret_follows_, false) && is_value) return 0;
  if (name && is_value && name.hides(word.substr(0, find_any(word, spaces, 0)), binding_)) return 0;
  if (const std::size_t start = take_for_command(word, is_argument); start != no_secret) return start;
  // A quoted text may start in the middle of a word, as in b'Bearer and args=['curl'.
  word.remove_prefix(word.find_last_of("\"'") + 1);
  follow_command(word);
  name_ = Name(word);
  binding_ = word.starts_with('-') ? Binding::assignment : Binding::neighbour;
  return no_secret;
}

void Operands::find_in_argument(std::string_view argument, Spans& found) {
  if (const std::size_t start = take(argument, true); start != no_secret) {
    found.push_back({start, argument.size()});
  } else if (find_any(argument, " \t\r\n,", 0) < argument.size()) {
    Operands().find_in_text(argument, found);
  }
}

void Operands::find_in_text(std::string_view text, Spans& found) {
  for (std::size_t at = 0; (at = skip_any(text, spaces, at)) < text.size();) {
    // A command may be written as a list, as in ['curl', '-u', 'me:pw'].
    const std::size_t start = skip_any(text, "\"'`[(\\", at);
    std::size_t next = find_any(text, spaces, start);
    std::size_t end = next;
    while (end > start && std::string_view("\"'`]),;\\").find(text[end - 1]) != no_secret) end--;
    const std::string_view word = text.substr(start, end - start);
    const bool is_operator = word == "&&" || word == "||" || word == "|";
    const bool ends_command =
        is_operator || text[next - 1] == ';' || (text.substr(next, 1) == "\n" && text[next - 1] != '\\');
    if (const std::size_t secret = word.empty() || is_operator ? no_secret : take(word, false); secret != no_secret) {
      const std::size_t quote = secret == 0 && start > at && is_quote(text[start - 1]) ? start - 1 : start + secret;
      const std::size_t quoted_end = end_of_quoted(text, quote);
      found.push_back({quote, quoted_end > quote ? quoted_end : end});
      next = std::max(next, quoted_end);
    }
    if (ends_command) *this = {};
    at = next;
  }
}

}  // namespace tracegpu::secrets
