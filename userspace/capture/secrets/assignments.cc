#include "capture/secrets/assignments.h"

#include "capture/secrets/names.h"

namespace tracegpu::secrets {
namespace {

// Only this much of a value is judged, or a text made of names would be read once for each.
constexpr std::size_t judged_bytes = 128;

struct Assignment {
  Name name;
  Binding binding = Binding::assignment;
  char before = '\n';  // its name
  std::size_t start = 0;
  std::size_t value = 0;
};

std::string_view first_word_at(std::string_view text, std::size_t at) {
  const std::string_view start = text.substr(at, judged_bytes);
  const std::size_t opened = skip_any(start, "\\\"'", 0);
  // An empty string has two quotes.
  if (std::ranges::count_if(start.substr(0, opened), is_quote) == 2) return {};
  const std::size_t end = find_any(start, opened > 0 ? " \t\r\n\"'\\" : " \t\r\n\"'\\,;&)]`", opened + 1);
  std::string_view word = start.substr(opened, end - opened);
  while (opened == 0 && word.size() > 1 && (word.ends_with('.') || word.ends_with('}'))) word.remove_suffix(1);
  return word;
}

Assignment assignment_at(std::string_view text, std::size_t sign) {
  const std::string_view after = text.substr(sign + 1, 2);
  if (after.starts_with(text[sign]) || after == "//") return {};
  std::size_t end = sign;
  const bool is_spaced = text[sign] == '=' && end > 0 && text[end - 1] == ' ';
  while (is_spaced && end > 0 && sign - end < longest_name && text[end - 1] == ' ') end--;
  if (end > 1 && text[end - 1] == ']' && is_quote(text[end - 2])) end--;
  const bool is_quoted = end > 0 && is_quote(text[end - 1]);
  if (is_quoted) end -= end > 1 && text[end - 2] == '\\' ? 2 : 1;
  std::size_t start = end;
  while (start > 0 && end - start < longest_name && is_name_character(text[start - 1])) start--;
  Assignment found{Name(text.substr(start, end - start))};
  if (!found.name) return {};
  found.start = start;
  if (start > 0) found.before = text[start - 1];
  // "NAME= x" gives NAME nothing.
  found.value = text[sign] == ':' || is_spaced ? skip_any(text, " \t", sign + 1) : sign + 1;
  if (text[sign] == ':' && !is_quoted) found.binding = Binding::label;
  // As in "secret.py:12" and "arn:aws:secret:name".
  if (found.binding == Binding::label && found.value == sign + 1 && (found.before == ':' || found.before == '/'))
    return {};
  if (text.substr(found.value, 2) == "b'" || text.substr(found.value, 2) == "b\"") found.value++;
  const std::size_t scheme_end = skip_while(text.substr(0, found.value + judged_bytes), found.value, is_alnum);
  if (text.substr(scheme_end, 1) == " " && is_scheme(text.substr(found.value, scheme_end - found.value)))
    found.value = scheme_end + 1;
  return found;
}

std::size_t end_of_value(std::string_view text, const Assignment& assignment, bool fills_the_text) {
  const std::size_t value = assignment.value;
  if (assignment.before == '?' || assignment.before == '&') return find_any(text, " \t\r\n\"'&#<>)", value);
  if (fills_the_text) return text.size();
  if (const std::size_t end = end_of_quoted(text, value); end > value) return end;
  // The quotes may be around the name and the value together.
  const bool name_is_open = is_quote(assignment.before) && text.find(assignment.before, assignment.start) >= value;
  if (name_is_open) return find_any(text, {&assignment.before, 1}, value);
  if (assignment.name.takes_whole_line() && assignment.binding == Binding::label) return find_any(text, "\r\n", value);
  std::size_t end = value;
  while (end < text.size() && spaces.find(text[end]) == std::string_view::npos) end += text[end] == '\\' ? 2 : 1;
  end = std::min(end, text.size());
  while (end > value + 1 && std::string_view(",;)]}\"'`").find(text[end - 1]) != std::string_view::npos) end--;
  return end;
}

}  // namespace

std::size_t end_of_quoted(std::string_view text, std::size_t start) {
  const bool is_escaped = text.substr(start).starts_with('\\');
  const std::size_t at = start + (is_escaped ? 1 : 0);
  if (at >= text.size() || !is_quote(text[at])) return start;
  const bool is_triple = text.substr(at, 3) == std::string(3, text[at]);
  const std::string_view quote = text.substr(start, at - start + (is_triple ? 3 : 1));
  for (std::size_t next = start + quote.size(); next < text.size(); next += text[next] == '\\' ? 2 : 1) {
    if (text.substr(next).starts_with(quote)) return next + quote.size();
  }
  return text.size();
}

void find_assignments(std::string_view text, Source source, Spans& found) {
  const std::size_t first_space = find_any(text, spaces, 0);
  for (std::size_t sign = 0; (sign = find_any(text, "=:", sign)) < text.size(); sign++) {
    const Assignment assignment = assignment_at(text, sign);
    const std::size_t value = assignment.value;
    if (!assignment.name || value >= text.size() || spaces.find(text[value]) != std::string_view::npos ||
        !assignment.name.hides(first_word_at(text, value), assignment.binding))
      continue;
    // A message may quote the environment, where a variable fills its line.
    const bool fills_its_line = source == Source::message && assignment.before == '\n' && text[sign] == '=' &&
                                assignment.name.is_in_capitals() && end_of_quoted(text, value) == value;
    const std::size_t end = fills_its_line
                                ? find_any(text, "\r\n", value)
                                : end_of_value(text, assignment, source == Source::argument && sign < first_space);
    found.push_back({value, end});
    sign = std::max(sign, end - 1);
  }
}

}  // namespace tracegpu::secrets
