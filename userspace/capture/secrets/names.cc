#include "capture/secrets/names.h"

#include "capture/secrets/shapes.h"
#include "capture/secrets/table.h"

namespace tracegpu::secrets {
namespace {

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), lowered);
  return lower;
}

std::vector<std::string> words_of_name(std::string_view name) {
  std::vector<std::string> words;
  char previous = 0;
  for (const char c : name) {
    const bool goes_on = is_upper(previous) || (is_lower(previous) && is_lower(c));
    previous = c;
    if (!is_upper(c) && !is_lower(c)) continue;
    (goes_on ? words.back() : words.emplace_back()) += lowered(c);
  }
  return words;
}

bool ends_in_listed(const SecretTable::Words& endings, std::string_view text) {
  return std::ranges::any_of(endings, [&](const std::string& ending) { return text.ends_with(ending); });
}

// A shell's variable, a template's field, the mask itself, or a word such as None.
bool stands_for_no_value(std::string_view value) {
  const bool is_variable = value.size() > 1 && value[0] == '$' &&
                           (value[1] == '{' || value[1] == '(' ||
                            std::ranges::all_of(value.substr(1), [](char c) { return is_upper(c) || c == '_'; }));
  return value.empty() || is_variable || (value.starts_with('<') && value.ends_with('>')) ||
         skip_any(value, "*{[", 0) == value.size() || is_listed(secret_table().values.empty, in_lower_case(value));
}

}  // namespace

Name::Name(std::string_view text) {
  if (text.size() > longest_name || !std::ranges::all_of(text, is_name_character)) return;
  const auto& names = secret_table().names;
  const std::vector<std::string> words = words_of_name(text);
  if (words.empty() || is_listed(names.about, words.back())) return;
  std::string joined;
  for (const std::string& word : words) joined += word;
  in_capitals_ = std::ranges::none_of(text, is_lower);
  has_several_words_ = words.size() > 1;
  whole_line_ = ends_in_listed(names.whole_line, joined);
  const auto is_telling = [&](const std::string& word) {
    return is_listed(names.assigned, word) || is_listed(names.doubtful, word) || ends_in_listed(names.secret, word);
  };
  const auto is_everyday = [&](const std::string& word) { return is_listed(names.everyday, word); };
  if (ends_in_listed(names.secret, joined)) {
    secrecy_ = Secrecy::always;
  } else if (std::ranges::any_of(words, is_telling)) {
    const bool is_sure =
        (in_capitals_ || is_listed(names.assigned, words.back())) && std::ranges::none_of(words, is_everyday);
    secrecy_ = is_sure ? Secrecy::if_assigned : Secrecy::by_value;
  }
}

bool Name::hides(std::string_view value, Binding binding) const {
  if (secrecy_ == Secrecy::none || stands_for_no_value(value)) return false;
  if (looks_like_a_secret(value)) return true;
  if (secrecy_ == Secrecy::by_value || binding == Binding::neighbour) return false;
  if (binding == Binding::label && is_listed(secret_table().values.prose, in_lower_case(value))) return false;
  if (secrecy_ == Secrecy::always) return true;
  const bool is_path = value.starts_with('/') || value.starts_with("./") || value.starts_with("~/");
  const bool is_count = value.size() <= 3 && std::ranges::all_of(value, is_digit);
  return !is_path && !is_count && (binding == Binding::assignment || has_several_words_);
}

bool is_scheme(std::string_view word) {
  return word.size() <= longest_name && is_listed(secret_table().values.schemes, in_lower_case(word));
}

}  // namespace tracegpu::secrets
