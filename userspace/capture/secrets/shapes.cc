#include "capture/secrets/shapes.h"

#include "capture/secrets/table.h"

namespace tracegpu::secrets {
namespace {

constexpr std::size_t shortest_token = 16;
constexpr std::size_t shortest_random_string = 32;
constexpr std::string_view url_ends = " \t\r\n\"'<>";

struct Texture {
  std::size_t digits = 0, uppers = 0, lowers = 0;
  std::size_t changes = 0;      // from one of those three to another
  std::size_t in_words = 0;     // letters in runs of four or more in lower case
  std::size_t longest_run = 0;  // of letters and digits
};

Texture texture_of(std::string_view text) {
  Texture texture;
  const std::size_t* previous = nullptr;
  std::size_t run = 0, word = 0;
  for (const char c : text) {
    run = is_alnum(c) ? run + 1 : 0;
    word = is_lower(c) ? word + 1 : 0;
    texture.longest_run = std::max(texture.longest_run, run);
    if (word >= 4) texture.in_words += word == 4 ? 4 : 1;
    if (run == 0) continue;
    std::size_t& count = is_digit(c) ? texture.digits : is_upper(c) ? texture.uppers : texture.lowers;
    count++;
    if (run > 1 && previous != &count) texture.changes++;
    previous = &count;
  }
  return texture;
}

// In random base64, three of five neighbours differ in class and few letters form words. Hashes in hex have one case.
bool is_random(std::string_view text) {
  if (text.size() < shortest_random_string || text.starts_with("_Z")) return false;
  const Texture texture = texture_of(text);
  return texture.longest_run >= 14 && std::min(texture.uppers, texture.lowers) * 6 >= text.size() &&
         texture.changes * 5 >= text.size() * 2 && texture.in_words * 3 <= text.size();
}

void find_random_strings(std::string_view text, bool (*in_alphabet)(char), Spans& found) {
  for (std::size_t at = 0; at < text.size(); at++) {
    const std::size_t end = skip_while(text, at, in_alphabet);
    // A long symbol may be cut at any underscore, and no part of it is a secret.
    if (is_random(text.substr(at, end - at)) && (at == 0 || text[at - 1] != '_'))
      found.push_back({at, skip_any(text, "=", end)});
    at = end;
  }
}

bool starts_a_token(std::string_view text) {
  // Only the start is judged, or a text made of prefixes would be read once for each.
  const auto rest_after = [&](const std::string& prefix) {
    if (text[0] != prefix[0] || !text.starts_with(prefix)) return std::string_view();
    const std::string_view rest = text.substr(prefix.size(), 4 * shortest_token);
    return rest.substr(0, skip_while(rest, 0, is_name_character));
  };
  const auto is_long = [&](const std::string& prefix) { return rest_after(prefix).size() >= shortest_token; };
  const auto is_unbroken = [&](const std::string& prefix) {
    const std::string_view rest = rest_after(prefix);
    if (rest.size() < shortest_token) return false;
    const Texture texture = texture_of(rest);
    // A class's name, as in hf_AutoModelForCausalLM, has capitals and yet is mostly words.
    const bool is_camel_case = texture.longest_run < 30 && texture.uppers > 0 && texture.in_words * 5 > rest.size() * 2;
    return texture.longest_run >= shortest_token && !is_camel_case;
  };
  const auto& shapes = secret_table().shapes;
  return std::ranges::any_of(shapes.prefixes, is_long) || std::ranges::any_of(shapes.weak_prefixes, is_unbroken);
}

void find_tokens(std::string_view text, Spans& found) {
  for (std::size_t at = 0; at + shortest_token < text.size(); at++) {
    // What follows an escape, such as \n or %20, starts a word too.
    const bool starts_word =
        at == 0 || !is_alnum(text[at - 1]) || (at >= 2 && text[at - 2] == '\\') || (at >= 3 && text[at - 3] == '%');
    if (!starts_word || !is_alnum(text[at]) || !starts_a_token(text.substr(at))) continue;
    std::size_t end = skip_while(text, at, is_name_character);
    while (text[end - 1] == '.') end--;
    found.push_back({at, end});
    at = end;
  }
}

// Calls `end_of` with the place after each `marker`, and goes on from the place that it returns.
void after_each(std::string_view text, std::string_view marker, const auto& end_of) {
  for (std::size_t at = 0; (at = text.find(marker, at)) != std::string_view::npos;) at = end_of(at + marker.size());
}

void find_url_credentials(std::string_view text, Spans& found) {
  after_each(text, "://", [&](std::size_t start) {
    const std::string_view rest = text.substr(start, text.find("://", start) - start);
    const std::string_view url = rest.substr(0, find_any(rest, url_ends, 0));
    const std::string_view host = url.substr(0, find_any(url, "/?#", 0));
    const std::size_t colon = host.find(':');
    const bool has_password =
        colon != std::string_view::npos && !host.starts_with('[') &&
        (host.find('@', colon) != std::string_view::npos || skip_while(host, colon + 1, is_digit) < host.size());
    // People leave a slash in a password unescaped.
    const std::size_t sign = host.find('@') != std::string_view::npos ? host.rfind('@')
                             : has_password                           ? url.find('@')
                                                                      : std::string_view::npos;
    if (sign != std::string_view::npos && (colon < sign || looks_like_a_secret(url.substr(0, sign))))
      found.push_back({start, start + sign});
    return start;
  });
}

}  // namespace

void find_shapes(std::string_view text, Spans& found) {
  find_tokens(text, found);
  find_random_strings(
      text, [](char c) { return is_alnum(c) || c == '-' || c == '_'; }, found);
  find_random_strings(
      text, [](char c) { return is_alnum(c) || c == '+' || c == '/'; }, found);
  find_url_credentials(text, found);
  for (const std::string& address : secret_table().shapes.addresses) {
    after_each(text, address, [&](std::size_t start) {
      return found.emplace_back(Span{start, find_any(text, url_ends, start)}).end;
    });
  }
  for (const std::string& heading : secret_table().shapes.blocks) {
    after_each(text, heading, [&](std::size_t start) {
      const std::size_t end = std::min(text.find("-----END", start), text.size());
      found.push_back({start, end});
      const std::size_t closing = text.substr(end, 64).find(heading);
      return closing == std::string_view::npos ? end : end + closing + heading.size();
    });
  }
}

bool looks_like_a_secret(std::string_view value) {
  const Texture texture = texture_of(value);
  const bool is_path = value.find('/') != std::string_view::npos && value.find('.') != std::string_view::npos;
  const bool is_uuid = value.size() == 36 && std::ranges::count(value, '-') == 4 && texture.longest_run == 12;
  const bool is_mixed =
      texture.longest_run >= 12 && texture.changes >= (texture.in_words * 2 <= value.size() ? 4U : 7U);
  return !is_path && texture.digits > 0 && (is_uuid || is_mixed);
}

}  // namespace tracegpu::secrets
